"use strict";

// A run's page follows its progress, and reloads when its state changes.
async function followRun() {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  try {
    const response = await fetch(shown.dataset.live);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-state]");
    if (response.ok && fresh?.dataset.state !== shown.dataset.state) return location.reload();
    if (fresh) shown.replaceWith(fresh);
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

setTimeout(followRun, 300);
document.querySelectorAll("form#rules").forEach(editRules);
