// Searching, filtering and sorting the overview's tasks.
"use strict";

cromwatch.onPage((main) => {
  const FIRST_ROWS = 20;
  const section = main.querySelector("[data-task-table]");
  if (!section || section.dataset.ready) return;
  section.dataset.ready = "yes";

  const body = section.querySelector("tbody");
  const more = section.querySelector("[data-more]");
  const sorters = [...section.querySelectorAll("[data-sort]")];
  const filters = Object.fromEntries([...section.querySelectorAll("[name]")].map((each) => [each.name, each]));
  const tasks = [...body.rows].map((row) => ({ row, ...JSON.parse(row.dataset.task) }));
  const names = new Intl.Collator("en", { numeric: true });
  const counted = (count) => `${count.toLocaleString("en")} task${count === 1 ? "" : "s"}`;

  let sorter = sorters.find((each) => each.dataset.sort === cromwatch.recall("sort")) ?? sorters.at(-1);
  let ascending = (cromwatch.recall("order") ?? sorter.dataset.first) === "ascending";
  let showsAll = cromwatch.recall("rows") === "all";
  const order = () => (ascending ? "ascending" : "descending");

  function matches(task) {
    const text = `${task.workflow}.${task.name}`.toLowerCase();
    return (
      filters.search.value.toLowerCase().split(/\s+/).every((word) => text.includes(word)) &&
      ["", task.verdict].includes(filters.status.value) &&
      ["", task.workflow].includes(filters.workflow.value)
    );
  }

  function compare(one, other) {
    const key = sorter.dataset.sort;
    const [a, b] = [one, other].map((task) => task.figures[key]?.[0] ?? task[key]);
    // What is unknown comes last in either direction.
    if (a === null || b === null) return (a === null) - (b === null);
    const difference = key === "name" ? names.compare(a, b) : a - b;
    return (ascending ? difference : -difference) || one.status - other.status || other.figures.cost[0] - one.figures.cost[0];
  }

  function update() {
    const chosen = main.querySelector("[name=window]:checked").value;
    for (const task of tasks) task.figures = task.windows[chosen];
    const matching = tasks.filter(matches);
    const ran = matching.filter((task) => task.figures.attempts[0]).sort(compare);
    const shown = showsAll ? ran : ran.slice(0, FIRST_ROWS);
    for (const { row, figures } of shown) {
      row.hidden = false;
      for (const cell of row.querySelectorAll("[data-figure]")) cell.textContent = figures[cell.dataset.figure][1];
    }
    body.replaceChildren(...shown.map((task) => task.row));

    for (const each of sorters) each.parentElement.removeAttribute("aria-sort");
    sorter.parentElement.setAttribute("aria-sort", order());
    more.hidden = shown.length === ran.length;
    const earlier = matching.length - ran.length;
    section.querySelector("[data-tally]").textContent =
      (ran.length ? `${more.hidden ? "" : `${shown.length} of `}${counted(ran.length)}.` : "No task matches.") +
      (earlier ? ` ${counted(earlier)} last ran before this window.` : "");
  }

  for (const filter of Object.values(filters)) {
    filter.value = cromwatch.recall(filter.name) ?? "";
    if (filter.selectedIndex < 0) filter.value = "";
    filter.addEventListener("input", () => {
      cromwatch.remember(filter.name, filter.value);
      update();
    });
  }
  for (const each of sorters) {
    each.addEventListener("click", () => {
      ascending = each === sorter ? !ascending : each.dataset.first === "ascending";
      sorter = each;
      cromwatch.remember("sort", each.dataset.sort);
      cromwatch.remember("order", order());
      update();
    });
  }
  more.addEventListener("click", () => {
    showsAll = true;
    cromwatch.remember("rows", "all");
    update();
    body.rows[FIRST_ROWS].querySelector("a").focus();
  });
  main.querySelector(".switch").addEventListener("change", update);
  document.addEventListener("cromwatch:page", () => section.isConnected && update());
  update();
});
