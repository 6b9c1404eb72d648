"use strict";

// A run's page follows its progress, and reloads when its state changes.
async function followRun() {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  try {
    const response = await fetch(shown.dataset.live, { headers: { "X-Background": "1" } });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-state]");
    if (response.ok && fresh?.dataset.state !== shown.dataset.state) return location.replace(shown.dataset.page);
    if (fresh && fresh.textContent !== shown.textContent) shown.replaceWith(fresh);
  } catch {
    // The server is restarting; the next try will tell.
  }
  setTimeout(followRun, shown.dataset.state === "pending_approval" ? 3000 : 700);
}

// The rules page shows each column the summary and the options of its technique.
function showTechnique(select) {
  const row = select.closest("tr");
  const summary = row.querySelector("[data-summary]");
  summary.textContent = document.getElementById(`about-${select.value}`)?.textContent ?? summary.dataset.summary;
  row.classList.toggle("undecided", "needed" in select.dataset && !select.value);
  for (const option of row.querySelectorAll("[data-technique]")) option.hidden = option.dataset.technique !== select.value;
  for (const exceptions of row.querySelectorAll("[data-exceptions]")) exceptions.hidden = !exceptions.open && select.value !== "keep";
}

function editRules(form) {
  const selects = [...form.querySelectorAll("select[name^='technique:']")];
  const showColumns = () => (form.querySelector("[data-columns]").hidden = form.elements.empty.checked);
  for (const select of selects) {
    showTechnique(select);
    select.addEventListener("change", () => showTechnique(select));
  }
  showColumns();
  form.elements.empty.addEventListener("change", showColumns);
  form.querySelector("[data-keep-rest]")?.addEventListener("click", () => {
    for (const select of selects.filter((select) => "needed" in select.dataset && !select.value)) {
      select.value = "keep";
      showTechnique(select);
    }
  });
}

// A long plan can be searched by table, column or what a column holds.
function searchPlan(box) {
  const tables = [...document.querySelectorAll("[data-table]")].map((table) => ({
    table,
    wasOpen: table.open,
    name: table.dataset.table.toLowerCase(),
    rows: [...table.querySelectorAll("tbody tr")].map((row) => [row, row.textContent.toLowerCase()]),
  }));
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    let found = 0;
    for (const { table, wasOpen, name, rows } of tables) {
      for (const [row, text] of rows) row.hidden = !name.includes(wanted) && !text.includes(wanted);
      table.hidden = !name.includes(wanted) && rows.every(([row]) => row.hidden);
      found += !table.hidden;
      table.open = wanted ? !table.hidden && found <= 20 : wasOpen;
    }
    document.getElementById("found").textContent = wanted ? `Tables that match: ${found}` : "";
  });
}

// Enter in the date field must not press the form's first button, which approves.
function guardDecision(form) {
  form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault());
}

document.querySelectorAll("#search-plan").forEach(searchPlan);
document.querySelectorAll("form#decision").forEach(guardDecision);
setTimeout(followRun, 300);
document.querySelectorAll("form#rules").forEach(editRules);
