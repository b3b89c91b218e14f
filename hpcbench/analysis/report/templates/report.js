// A heading sorts its table: numbers from the largest, text from A, and the other way on a second click.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th");
    const body = heading.closest("table").tBodies[0];
    const numeric = heading.classList.contains("number");
    const order = heading.getAttribute("aria-sort");
    const descending = order ? order === "ascending" : numeric;
    const compare = (one, other) => {
      const [a, b] = [one, other].map((row) => row.cells[heading.cellIndex]);
      const sign = descending ? -1 : 1;
      if (!numeric) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [a.dataset.number, b.dataset.number];
      return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : sign * (x - y);
    };
    body.append(...[...body.rows].sort(compare));
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  });
}

// A link to a kernel opens it.
const open = (hash) => document.getElementById(hash.slice(1))?.setAttribute("open", "");
for (const link of document.querySelectorAll("a[href^='#']")) link.addEventListener("click", () => open(link.hash));
open(location.hash);
