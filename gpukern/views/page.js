/* Brings a view's HTML to life: tabs, linked rows, and stalls that open. None needs a kernel.
   The page comes from Python, already escaped. links.py explains its data attributes. */

const LINKED = "[data-s], [data-a], [data-i], [data-to]";

const [KEY_PIXELS, LEAST_PIXELS] = [40, 80];

const all = (root, selector) => [...root.querySelectorAll(selector)];

function element(name, className, text = "") {
  return Object.assign(document.createElement(name), { className, textContent: text });
}

/* Finds the counterparts of an element. In a comparison, each side has its own addresses. */
class Index {
  constructor(root) {
    this.root = root;
    this.found = new Map();
    this.stalls = all(root, "[data-stalls]").flatMap((card) =>
      card.dataset.stalls.split(" ").map((ties) => ({ card, addresses: ties.split(",") })),
    );
  }

  /* Looked up when first needed: a long listing has too many rows to index ahead. */
  get(key, value, side = null) {
    const selector = `[data-${key}="${value}"]`;
    if (!this.found.has(selector)) this.found.set(selector, all(this.root, selector));
    return this.found.get(selector).filter((node) => side === null || sideOf(node) === side);
  }

  at(node, address) {
    return this.get("a", address, sideOf(node));
  }

  /* All of its source line, and more strongly the parts of its own IL instruction. */
  counterparts(node) {
    const { s, i } = node.dataset;
    const line = s ? this.get("s", s) : [];
    const exact = i ? this.get("i", i, sideOf(node)) : [];
    return { line, exact: [node, ...exact] };
  }

  stallAt(node) {
    const isIt = ({ card, addresses }) =>
      addresses[0] === node.dataset.a && sideOf(card) === sideOf(node);
    return this.stalls.find(isIt);
  }
}

function sideOf(node) {
  return node.closest("[data-side]")?.dataset.side ?? "";
}

/* Scrolls only the node's own pane, never the notebook. */
function reveal(node) {
  const pane = node.closest(".gk-code");
  if (!pane) return;
  const [row, frame] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (row.top < frame.top || row.bottom > frame.bottom) {
    pane.scrollTop += row.top - frame.top - frame.height / 3;
  }
}

/* A handle that `move` follows, by pixels along `axis`, from the pointer or the arrow keys. */
function handle(className, label, axis, move) {
  const node = element("div", className);
  const keys = axis === "clientX" ? { ArrowLeft: -1, ArrowRight: 1 } : { ArrowUp: -1, ArrowDown: 1 };
  Object.assign(node, { role: "separator", title: label, ariaLabel: label, tabIndex: 0 });
  node.onpointerdown = (down) => {
    const follow = move();
    down.preventDefault();
    node.setPointerCapture(down.pointerId);
    node.onpointermove = (event) => follow(event[axis] - down[axis]);
    node.onlostpointercapture = () => (node.onpointermove = null);
  };
  node.onkeydown = (event) => {
    if (!keys[event.key]) return;
    move()(keys[event.key] * KEY_PIXELS);
    event.preventDefault();
  };
  return node;
}

/* Where `query` stands in the rows' text, whatever its case. A match can span elements. */
function* occurrences(rows, query) {
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    for (let at = text.indexOf(query); at >= 0; at = text.indexOf(query, at + query.length)) {
      const range = new Range();
      range.setStart(...textAt(row, at, 0));
      range.setEnd(...textAt(row, at + query.length, 1));
      yield range;
    }
  }
}

function textAt(row, offset, isEnd) {
  const texts = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
  while (texts.nextNode() && offset >= texts.currentNode.length + isEnd) offset -= texts.currentNode.length;
  return [texts.currentNode, Math.min(offset, texts.currentNode.length)];
}

/* Searches panes that stand together. Enter goes to the next match, and Shift+Enter back. */
function searchField(panes, state) {
  const [bar, count, input] = [element("div", "gk-find"), element("span", "gk-dim"), element("input", "")];
  Object.assign(input, { type: "search", placeholder: "Find", ariaLabel: "Find in the code", spellcheck: false });
  input.value = state.query ?? "";
  let [found, current] = [[], 0];
  const show = (step, scrolls = true) => {
    current = (current + step + found.length) % found.length || 0;
    const among = panes.querySelector("[data-cut]") ? " in the rows shown" : "";
    count.textContent = !input.value ? "" : (found.length ? `${current + 1} of ${found.length}` : "No match") + among;
    CSS.highlights?.set("gk-current", new Highlight(...found.slice(current, current + 1)));
    if (found.length && scrolls) reveal(found[current].startContainer.parentNode);
  };
  const search = (scrolls) => {
    const query = (state.query = input.value).toLowerCase();
    found = query ? [...occurrences(all(panes, ":not(.gk-folded) > .gk-code .r"), query)] : [];
    CSS.highlights?.set("gk-found", found.reduce((set, range) => set.add(range), new Highlight()));
    show(-current, scrolls);
  };
  input.oninput = () => search(true);
  input.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && show(shiftKey ? -1 : 1));
  if (input.value) search(false);
  bar.append(count, input);
  return bar;
}

class Page {
  constructor(host) {
    Object.assign(this, { host, tab: 0, folded: new Set(), marks: {}, layouts: [] });
    /* JupyterLab would take these keys for its own shortcuts. */
    host.dataset.lmSuppressShortcuts = "true";
    host.addEventListener("pointerover", (event) => this.hover(event.target.closest(LINKED)));
    host.addEventListener("pointerleave", () => this.hover(null));
    host.addEventListener("click", (event) => this.choose(event.target.closest(LINKED)));
    host.addEventListener("keydown", (event) => this.onKey(event));
  }

  enliven() {
    this.cursor = null;
    this.index = new Index(this.host);
    this.makeTabs();
    this.makeFoldable();
    all(this.host, ".gk-panes").forEach((panes, n) => {
      const layout = (this.layouts[n] ??= { widths: [] });
      this.makeResizable(panes, layout);
      panes.append(searchField(panes, layout));
    });
  }

  /* `layout` outlives the page, which a widget loads anew after each change. */
  makeResizable(panes, layout) {
    const parts = all(panes, ".gk-pane, .gk-stack");
    const setWidth = (part, share) => part.style.setProperty("--width", (layout.widths[parts.indexOf(part)] = share));
    const setHeight = (pixels) => panes.style.setProperty("--height", `${(layout.height = pixels)}px`);
    const dividing = (right) => () => {
      const isLeftOf = (each) => each.getBoundingClientRect().right <= right.getBoundingClientRect().left;
      const shared = (each) => each.offsetWidth && !each.matches(".gk-folded") && !each.parentNode.closest(".gk-stack")?.offsetWidth;
      const left = parts.findLast((each) => shared(each) && isLeftOf(each));
      if (!left) return () => {};
      const [start, both] = [left.offsetWidth, left.offsetWidth + right.offsetWidth];
      const shares = Number(getComputedStyle(left).flexGrow) + Number(getComputedStyle(right).flexGrow);
      return (pixels) => {
        const share = (shares * Math.max(LEAST_PIXELS, Math.min(start + pixels, both - LEAST_PIXELS))) / both;
        setWidth(left, share);
        setWidth(right, shares - share);
      };
    };
    const lengthening = () => {
      const start = Math.max(...all(panes, ".gk-code").map((code) => code.clientHeight));
      return (pixels) => setHeight(Math.max(LEAST_PIXELS, start + pixels));
    };
    for (const part of parts.filter((each) => each.previousElementSibling)) {
      part.append(handle("gk-divider", "Drag to resize the panes", "clientX", dividing(part)));
    }
    panes.after(handle("gk-grip", "Drag to make the panes taller", "clientY", lengthening));
    layout.widths.forEach((share, n) => parts[n] && setWidth(parts[n], share));
    if (layout.height) setHeight(layout.height);
  }

  makeTabs() {
    const sections = all(this.host, ".gk-tab");
    const bar = element("div", "gk-tabs");
    const list = element("div", "");
    list.role = "tablist";
    sections[0]?.before(bar);
    bar.append(list, ...all(this.host, ".gk-controls"));
    this.tabs = sections.map((section, n) => {
      const button = element("button", "", section.firstChild.textContent);
      const panel = section.lastChild;
      [button.role, panel.role] = ["tab", "tabpanel"];
      button.onclick = () => this.show(n);
      list.append(button);
      section.replaceWith(panel);
      return { button, panel };
    });
    this.show(this.tab);
  }

  show(chosen) {
    this.tab = chosen;
    this.tabs.forEach(({ button, panel }, n) => {
      button.ariaSelected = n === chosen;
      button.tabIndex = n === chosen ? 0 : -1;
      panel.hidden = n !== chosen;
    });
  }

  makeFoldable() {
    all(this.host, ".gk-source > .gk-title, .gk-il > .gk-title").forEach((title, n) => {
      const button = element("button", "gk-title", title.textContent);
      const fold = () => {
        button.ariaExpanded = !this.folded.has(n);
        button.parentNode.classList.toggle("gk-folded", this.folded.has(n));
      };
      button.title = "Fold or unfold this pane";
      button.onclick = () => {
        if (!this.folded.delete(n)) this.folded.add(n);
        fold();
      };
      title.replaceWith(button);
      fold();
    });
  }

  mark(className, nodes) {
    for (const node of this.marks[className] ?? []) node.classList.remove(className);
    for (const node of nodes) node.classList.add(className);
    this.marks[className] = nodes;
  }

  hover(node) {
    const { line, exact } = node ? this.index.counterparts(node) : { line: [], exact: [] };
    this.mark("gk-near", line);
    this.mark("gk-same", exact);
  }

  /* A click pins the counterparts and scrolls to them. A pointer from another tab leads there. */
  choose(node) {
    if (!node) return;
    const target = node.dataset.to ? this.index.at(node, node.dataset.to)[0] : node;
    if (!target) return;
    const { line, exact } = this.index.counterparts(target);
    const listed = [...exact, ...line].filter((each) => each.closest(".gk-panes"));
    const tab = this.tabs.findIndex(({ panel }) => panel.contains(listed[0] ?? target));
    this.show(tab);
    this.cursor = target;
    this.mark("gk-pinned", [...line, target]);
    const panes = new Set();
    for (const each of listed) {
      if (!panes.has(each.closest(".gk-code"))) reveal(each);
      panes.add(each.closest(".gk-code"));
    }
    this.openStall(target);
  }

  openStall(node) {
    const stall = this.index.stallAt(node);
    const isInCard = node.closest(".gk-open");
    if (!isInCard) this.host.querySelector(".gk-open")?.remove();
    this.mark("gk-tied", stall?.addresses.flatMap((address) => this.index.at(node, address)) ?? []);
    if (!stall) return;
    const card = element("div", "gk-open");
    card.dataset.side = sideOf(node);
    card.append(stall.card.cloneNode(true));
    node.closest(".gk-panes").nextSibling.after(card);
  }

  onKey(event) {
    const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const isVertical = event.key === "ArrowUp" || event.key === "ArrowDown";
    if (event.target.role === "tab" && step && !isVertical) {
      this.show((this.tab + step + this.tabs.length) % this.tabs.length);
      this.tabs[this.tab].button.focus();
    } else if (event.target.matches(".gk-panes .gk-code") && isVertical) {
      const rows = all(event.target, LINKED);
      const next = rows[rows.indexOf(this.cursor) + step] ?? this.cursor;
      this.choose(rows.includes(this.cursor) ? next : rows[0]);
      this.hover(this.cursor);
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}

const enliven = (host) => new Page(host).enliven();
