// Lists the chosen tables' columns in the form that adds a reference, and adds pairs of them.
{
  const columnsByTable = new Map(Object.entries(JSON.parse(document.getElementById("columns-by-table").textContent)));
  const form = document.getElementById("new-reference");

  const listColumns = (table, name) => {
    const columns = columnsByTable.get(table.value) ?? [];
    for (const select of form.querySelectorAll(`select[name=${name}]`)) {
      const chosen = select.value;
      const options = columns.map((column) => new Option(column, column, false, column === chosen));
      select.replaceChildren(new Option(table.value ? "Choose" : "Choose its table first", ""), ...options);
    }
  };

  for (const [table, name] of [[form.elements.table, "columns"], [form.elements.parent, "parent_columns"]]) {
    table.addEventListener("change", () => listColumns(table, name));
    listColumns(table, name);
  }

  form.querySelector("[data-add-pair]").addEventListener("click", () => {
    const last = [...form.querySelectorAll("[data-pair]")].at(-1);
    const pair = last.cloneNode(true);
    for (const field of pair.querySelectorAll("[name]")) field.value = "";
    last.after(pair);
    pair.querySelector("[name]").focus();
  });
}
