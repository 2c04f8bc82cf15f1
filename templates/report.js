// Sorts a table by the column whose heading is pressed. Empty cells always go last.
for (const table of document.querySelectorAll("table.sr-sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const numeric = heading.classList.contains("sr-number");
    const key = (row) => {
      const cell = row.cells[column];
      return numeric ? Number(cell.dataset.value?.replace("inf", "Infinity")) : cell.textContent;
    };
    const button = document.createElement("button");
    button.type = "button";
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const order = (a, b) =>
        numeric
          ? isNaN(a) - isNaN(b) || sign * ((a > b) - (a < b))
          : sign * a.localeCompare(b, "en", { numeric: true });
      const body = table.tBodies[0];
      body.append(...[...body.rows].sort((a, b) => order(key(a), key(b))));
    });
  });
}
