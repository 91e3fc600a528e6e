// <icl-items>: the rows that browser.py put in the element, as a table to filter and open.
// Their text only ever goes through textContent.
(() => {
  if (customElements.get("icl-items")) return;
  const RESULT = "right or wrong";
  const PREVIEW = 140; // characters of a cell; an opened row has them all

  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const words = (value) => (value == null ? "" : Array.isArray(value) ? value.join(", ") : `${value}`);
  const byNumber = new Intl.Collator("en", { numeric: true }).compare;

  let library;
  const dataTables = () =>
    (library ??= import(URL.createObjectURL(new Blob([iclDataTables], { type: "text/javascript" }))));

  class Items extends HTMLElement {
    async connectedCallback() {
      if (this.started) return; // JupyterLab attaches an output each time it scrolls into view
      this.started = true;
      if (document.readyState === "loading") {
        await new Promise((ready) => document.addEventListener("DOMContentLoaded", ready));
      }
      const { jQuery } = await dataTables();
      this.data = JSON.parse(this.querySelector("script").textContent);
      this.rows = this.data.rows.map((row) => new Map(this.data.columns.map((name, at) => [name, row[at]])));
      const table = make("table", { className: "icl-items" });
      this.append(this.filters(), table);
      this.table = jQuery(table).DataTable({
        data: this.rows.map((row) => ({ row })),
        columns: this.columns(),
        order: [],
        autoWidth: false,
        pageLength: 10,
        layout: { topStart: "info", topEnd: "search", bottomStart: "pageLength", bottomEnd: "paging" },
        language: { entries: { _: "items", 1: "item" }, infoFiltered: "", zeroRecords: "No item matches." },
        createdRow: (line) => Object.assign(line, { tabIndex: 0, className: "icl-item", ariaExpanded: "false" }),
      });
      this.table.search.fixed("filters", (_, { row }, at) => this.passes(row, at));
      table.addEventListener("click", (event) => this.toggle(event.target.closest("tr.icl-item")));
      table.addEventListener("keydown", (event) => {
        if (event.key === "Enter") this.toggle(event.target.closest("tr.icl-item"));
      });
      if (new URLSearchParams(location.search).has("claim")) this.choose(location.search);
    }

    filters() {
      const claims = Object.entries(this.data.claims);
      this.behind = new Map(claims.map(([key, claim]) => [key, new Set(claim.rows)]));
      const menu = (name, options) => {
        const choices = [["", "any"], ...options].map(([value, text]) => new Option(text, value));
        return make("select", { name, onchange: () => this.table.draw() }, ...choices);
      };
      this.claim = menu("claim", claims.map(([key, claim]) => [key, claim.words]));
      this.menus = this.data.filters.map((name) => {
        const values = [...new Set(this.rows.map((row) => words(row.get(name))))].filter(Boolean);
        return menu(name, values.sort(byNumber).map((value) => [value, value]));
      });
      const shown = claims.length ? [...this.menus, this.claim] : this.menus;
      return make("div", { className: "icl-filters" }, ...shown.map((m) => make("label", {}, m.name, m)));
    }

    passes(row, at) {
      const judged = !this.claim.value || this.behind.get(this.claim.value).has(at);
      return judged && this.menus.every((menu) => !menu.value || words(row.get(menu.name)) === menu.value);
    }

    // A verdict's link. What names no choice, such as a mean over datasets, filters nothing.
    choose(query) {
      const wanted = new URLSearchParams(query);
      if (wanted.get("method") === "raw") wanted.delete("method"); // baselines stand beside it
      for (const menu of [this.claim, ...this.menus]) {
        menu.value = wanted.get(menu.name) ?? "";
        if (menu.selectedIndex < 0) menu.value = "";
      }
      this.table.search("").draw();
      this.previousElementSibling.scrollIntoView();
    }

    columns() {
      const { conditions, measures = [] } = this.data;
      const column = (title, className, read) => ({
        title,
        className,
        type: "string",
        data: ({ row }) => read(row),
        render: (text, purpose) => {
          // For its search, DataTables parses a text as HTML.
          if (purpose !== "display") return make("span", {}, text).innerHTML;
          return make("span", {}, text.length > PREVIEW ? `${text.slice(0, PREVIEW)}…` : text);
        },
      });
      const plain = (name, className) => column(name, className, (row) => words(row.get(name)));
      const condition = (row) =>
        conditions
          .filter((name) => row.get(name) != null)
          .map((name) => (typeof row.get(name) === "string" ? row.get(name) : `${name}\u00a0${row.get(name)}`))
          .join(" · ");
      const result = plain(RESULT, "icl-result");
      result.createdCell = (cell, text) => (cell.dataset.result = text);
      return [
        column("input", "icl-input", (row) => words(row.get("input")) || `item ${words(row.get("item"))}`),
        ...(conditions.length ? [column("condition", "icl-condition", condition)] : []),
        ...(this.rows.some((row) => row.get("gold") != null)
          ? [plain("gold", "icl-label"), plain("prediction", "icl-label"), result]
          : measures.map((name) => plain(name, "icl-measure"))),
      ];
    }

    toggle(line) {
      if (!line) return;
      const row = this.table.row(line);
      line.ariaExpanded = `${!row.child.isShown()}`;
      if (row.child.isShown()) return row.child.hide();
      row.child(this.opened(row.data().row)).show();
      // The query is at the end.
      for (const box of line.nextSibling.querySelectorAll(".icl-prompt")) box.scrollTop = box.scrollHeight;
    }

    opened(row) {
      const list = make("dl", { className: "icl-opened" });
      const first = [...this.data.prompts, "gold", "prediction", "scores", "status"];
      for (const name of new Set([...first, ...row.keys()])) {
        if (row.get(name) == null) continue;
        const isPrompt = this.data.prompts.includes(name);
        const text = isPrompt ? this.prompt(row.get(name)) : this.value(row, name);
        const className = isPrompt ? "icl-wide" : "";
        const content = make("dd", { className: isPrompt ? "icl-prompt" : "" }, text);
        list.append(make("div", { className }, make("dt", {}, name.replaceAll("_", " ")), content));
      }
      return list;
    }

    prompt(id) {
      const { parts } = this.data;
      if (!Object.hasOwn(parts, id)) return words(id);
      const texts = [];
      for (; id && texts.length < Object.keys(parts).length; id = parts[id][0]) texts.unshift(parts[id][1]);
      return texts.join("");
    }

    value(row, name) {
      const [value, labels] = [row.get(name), this.data.labels[row.get("dataset")]];
      if (name !== "scores" || !Array.isArray(value) || value.length !== labels?.length) return words(value);
      const ranked = labels.map((label, at) => [label, value[at]]).sort((a, b) => b[1] - a[1]);
      return ranked.map(([label, score]) => `${label}: ${score}`).join("\n");
    }
  }
  customElements.define("icl-items", Items);

  const follow = (event) => {
    const [link, items] = [event.target.closest?.("a.icl-rows"), document.querySelector("icl-items")];
    if (!link || !items?.table) return;
    event.preventDefault();
    event.stopPropagation();
    items.choose(link.search);
  };
  document.addEventListener("click", follow, true);
})();
