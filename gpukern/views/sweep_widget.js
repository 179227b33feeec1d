/* Shows a sweep with more rows than its saved form has. */

export default {
  async render({ model, el }) {
    el.innerHTML = await inflate(model.get("page"));
    enliven(el);
    replaceSaved(model, el);
  },
};
