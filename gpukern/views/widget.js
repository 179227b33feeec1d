/* Adds to page.js what needs the notebook's kernel: the controls, and the rest of a long page. */

/* How long an answer may trail the kernel's word that it is idle. */
const GRACE_MILLISECONDS = 3000;
/* These keep their places from one page to the next. Cards come and go. */
const SCROLLED = ".gk-code:not(.gk-card *)";

class LivePage extends Page {
  constructor(model, host) {
    super(host);
    Object.assign(this, { model, loads: 0, askings: 0 });
    /* A grid has no size until its tab shows. */
    this.grids = new ResizeObserver((grids) => grids.forEach(({ target }) => revealLane(target)));
    host.addEventListener("click", (event) => this.press(event.target.closest(":not(input)[data-ask]")));
  }

  async load(bytes, isWhole) {
    const load = ++this.loads;
    const html = await inflate(bytes);
    if (load !== this.loads) return;
    const typed = this.host.querySelector("[name=options]")?.value;
    const scrolls = all(this.host, SCROLLED).map((pane) => [pane.scrollLeft, pane.scrollTop]);
    const left = all(this.host, ".gk-lanes").map((grid) => !isLaneInSight(grid) && markedLane(grid).textContent.trim());
    const focus = all(this.host, "[tabindex], input, select, button").indexOf(document.activeElement);
    this.host.innerHTML = html;
    this.enliven();
    this.wireControls(isWhole ? typed : undefined);
    all(this.host, SCROLLED).forEach((pane, n) => scrolls[n]?.some(Boolean) && pane.scrollTo(...scrolls[n]));
    /* A grid that the user has scrolled away from its lane stays there, until another is marked. */
    this.grids.disconnect();
    all(this.host, ".gk-lanes").forEach((grid, n) => {
      if (left[n] !== markedLane(grid)?.textContent.trim()) this.grids.observe(grid);
    });
    if (!this.staysPut) all(this.host, ".gk-now").forEach(reveal);
    all(this.host, "[tabindex], input, select, button")[focus]?.focus({ preventScroll: true });
    if (!isWhole && this.host.querySelector("[data-cut]")) this.send({ do: "whole" });
  }

  show(chosen) {
    super.show(chosen);
    if (this.tabs[chosen]?.panel.querySelector("[data-later]")) this.ask({ do: "passes" });
  }

  wireControls(typed) {
    const form = this.host.querySelector(".gk-controls");
    if (!form) return;
    const { target, options, switch: menu } = form.elements;
    options.value = typed ?? options.value;
    form.onsubmit = (event) => event.preventDefault();
    /* JupyterLab cancels what Enter would do by default. */
    options.addEventListener("keydown", (event) => event.key === "Enter" && form.onchange());
    form.onchange = () => {
      if (menu.value) options.value = switched(options.value, menu.value);
      menu.value = "";
      const request = { do: "compile", target: target.value, options: options.value };
      if (JSON.stringify(request) !== this.asked) this.ask(request);
    };
  }

  /* An element's `data-ask` is its request. A field adds what was typed. */
  press(node) {
    if (!node) return;
    const request = JSON.parse(node.dataset.ask);
    this.staysPut = node.matches(".gk-dot");
    this.ask(node.matches("input") ? { ...request, value: node.value } : request);
  }

  ask(request) {
    this.host.ariaBusy = true;
    this.asked = JSON.stringify(request);
    const asking = ++this.askings;
    this.send(request, () => asking === this.askings && this.host.ariaBusy === "true" && this.stop());
  }

  /* A restart closes the channel, or leaves one that the new kernel ignores. */
  send(request, onNoAnswer = () => {}) {
    const status = ({ content }) =>
      content.execution_state === "idle" && setTimeout(onNoAnswer, GRACE_MILLISECONDS);
    try {
      this.model.send(request, { iopub: { status } });
    } catch {
      onNoAnswer();
    }
  }

  stop() {
    this.host.querySelector(".gk-controls")?.reset();
    for (const each of all(this.host, ".gk-controls > *, .gk-moves :is(button, input)")) each.disabled = true;
    this.answer({ is: "error", text: "The kernel that made this view has stopped. Run the cell again." });
  }

  answer(message, buffers) {
    if (buffers?.length) this.load(buffers[0], message.is === "whole");
    if (message.is === "whole") return;
    this.host.ariaBusy = false;
    this.host.querySelector(".gk-error:not(.gk-fault)")?.remove();
    if (message.is === "error") {
      const error = element("pre", "gk-error", message.text);
      error.role = "alert";
      this.host.querySelector(".gk-moves, .gk-tabs").after(error);
    }
  }

  onKey(event) {
    const shortcut = all(this.host, "[data-key]").find((each) => each.dataset.key === event.key);
    if (event.target.matches("input[data-ask]") && event.key === "Enter") {
      this.press(event.target);
    } else if (shortcut && event.target.matches(".gk-moves button")) {
      this.press(shortcut);
    } else {
      return super.onKey(event);
    }
    event.preventDefault();
    event.stopPropagation();
  }
}

/* The heading of the debugger's lane that has a fault or a finding, or else of the followed one. */
function markedLane(grid) {
  return grid.querySelector("mark.gk-culprit") ?? grid.querySelector("mark");
}

/* Also true if the grid is hidden, or marks no lane. */
function isLaneInSight(grid) {
  const lane = markedLane(grid)?.getBoundingClientRect();
  const names = grid.querySelector("u").getBoundingClientRect();
  const frame = grid.getBoundingClientRect();
  return !lane || (lane.left >= names.right - 1 && lane.right <= frame.left + grid.clientWidth + 2);
}

/* It scrolls by whole columns, since a number that is cut short would mislead. */
function revealLane(grid) {
  if (isLaneInSight(grid)) return;
  const [lane, names] = [markedLane(grid), grid.querySelector("u")].map((each) => each.getBoundingClientRect());
  const columnsBefore = Math.max(0, Math.floor((grid.clientWidth - names.width - lane.width) / lane.width / 2));
  const wanted = grid.scrollLeft + lane.left - names.right - columnsBefore * lane.width;
  const last = Math.floor((grid.scrollWidth - grid.clientWidth) / lane.width) * lane.width;
  grid.scrollLeft = Math.min(wanted, last);
}

/* The options with `choice` taken out if they have it, and else put in place of its rivals. */
function switched(options, choice) {
  const [flag, value] = choice.split(" ");
  const given = new RegExp(`(^|\\s)${flag}${value ? "[ =]\\w+" : ""}(?=\\s|$)`, "g");
  const hadIt = options.match(given)?.at(-1).trim().replace("=", " ") === choice;
  return `${options.replace(given, "")} ${hadIt ? "" : choice}`.trim();
}

export default {
  async render({ model, el }) {
    const page = new LivePage(model, el.appendChild(element("div", "")));
    const answer = (message, buffers) => page.answer(message, buffers);
    const answers = model.get("layout").on("msg:custom", answer); /* widget.py says why. */
    await page.load(model.get("page"), false);
    replaceSaved(model, el);
    return () => answers.off("msg:custom", answer);
  },
};
