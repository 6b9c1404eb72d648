"use strict";

// The page of a run or a scan follows its progress, and reloads when its state changes.
async function followRun() {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  try {
    const response = await fetch(shown.dataset.live, { headers: { "X-Background": "1" } });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-state]");
    if (response.ok && fresh?.dataset.state !== shown.dataset.state) return reloadWithAlerts(shown.dataset.page ?? location.pathname + location.search);
    if (fresh && fresh.textContent !== shown.textContent) shown.replaceWith(fresh);
  } catch {
    // The server is restarting; the next try will tell.
  }
  setTimeout(followRun, shown.dataset.state === "pending_approval" ? 3000 : ["mine", "making"].includes(shown.dataset.state) ? 1500 : 700);
}

// The server sends a message only once, and a run may move on before its reader has seen that their click was refused.
function reloadWithAlerts(address) {
  const alerts = [...document.querySelectorAll("main > p[role=alert]")].map((alert) => alert.textContent);
  sessionStorage.setItem("alerts", JSON.stringify(alerts));
  location.replace(address);
}

function showKeptAlerts() {
  const alerts = JSON.parse(sessionStorage.getItem("alerts") ?? "[]");
  sessionStorage.removeItem("alerts");
  for (const text of alerts.reverse()) {
    const alert = Object.assign(document.createElement("p"), { className: "notice error", textContent: text });
    alert.setAttribute("role", "alert");
    document.querySelector("main > .heading").after(alert);
  }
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

// Enter in a field must not press the form's first button, which approves or drafts.
function ignoreEnter(form) {
  form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault());
}

// The second click of a double click would send the form again, or press what the next page has in that place.
function ignoreSecondClick(event) {
  if (event.detail > 1 && event.target.closest("form[method=post] button")?.type === "submit") event.preventDefault();
}

function tickAll(box) {
  box.addEventListener("change", () => box.form.querySelectorAll("[name=place]").forEach((other) => (other.checked = box.checked)));
}

// Buttons outside the form, such as Validate or Run now, use what is saved, and would leave what was typed behind.
function guardUnsaved(edit) {
  const valuesOf = (form) => String(new URLSearchParams(new FormData(form)));
  const notice = document.getElementById("unsaved");
  edit.closest("main").addEventListener("submit", (event) => {
    if (!notice || event.target === edit || event.target.method !== "post") return;
    const drawn = edit.cloneNode(true);
    drawn.reset();
    if (edit.dataset.edit !== "unsaved" && valuesOf(edit) === valuesOf(drawn)) return;
    event.preventDefault();
    notice.hidden = false;
    notice.scrollIntoView({ block: "nearest" });
  });
}

// A removed row is emptied and stays in the form, so that guardUnsaved sees the change.
function editRows(rows) {
  const empty = (row) => row.querySelectorAll("[name]").forEach((field) => (field.value = ""));
  rows.addEventListener("click", ({ target }) => {
    if (target.matches("[data-add-row]")) {
      const row = rows.querySelector("[data-row]").cloneNode(true);
      row.querySelectorAll("[name]").forEach((field) => (field.defaultValue = ""));
      empty(row);
      row.hidden = false;
      target.before(row);
      row.querySelector("[name]").focus();
    } else if (target.matches("[data-remove-row]")) {
      const row = target.closest("[data-row]");
      empty(row);
      row.hidden = rows.querySelectorAll("[data-row]:not([hidden])").length > 1;
      rows.querySelector("[data-add-row]").focus();
    }
  });
}

// The request form asks the server for the tables and columns of whatever was chosen.
document.querySelectorAll("[data-refresh]").forEach((select) => select.addEventListener("change", () => select.form.submit()));
document.querySelectorAll("[data-edit]").forEach(guardUnsaved);
document.querySelectorAll("[data-rows]").forEach(editRows);
document.querySelectorAll("[data-tick-all]").forEach(tickAll);
document.querySelectorAll("#search-plan").forEach(searchPlan);
document.querySelectorAll("[data-no-enter]").forEach(ignoreEnter);
document.addEventListener("click", ignoreSecondClick);
showKeptAlerts();
setTimeout(followRun, 300);
