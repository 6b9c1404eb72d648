"use strict";

// rules/admin/controls.py says how the controls are named.
const form = document.getElementById("rules");
const selects = [...form.querySelectorAll("select[name^='technique:']")];
const copyOf = (id) => document.getElementById(id)?.content.cloneNode(true) ?? new DocumentFragment();
const columnOf = (field) => field.name.slice(field.name.indexOf(":") + 1);
const isOfColumn = (select) => select.name.startsWith("technique:");

function showSummary(select) {
  const row = select.closest("tr");
  const summary = row.querySelector("[data-summary]");
  summary.textContent = document.getElementById(`about-${select.value}`)?.textContent ?? summary.dataset.summary;
  row.classList.toggle("undecided", "needed" in select.dataset && !select.value);
  row.classList.toggle("masked", !["", "keep"].includes(select.value));
}

function namedCopyOf(id, prefix, column) {
  const copy = copyOf(id);
  for (const field of copy.querySelectorAll("[name]")) field.name = prefix + field.name + column;
  return copy;
}

// Each select keeps the options of every technique that it has shown, so passing over others loses nothing.
const optionsSetAside = new WeakMap();

function showOptions(select) {
  const options = select.closest(".part-of-rule, tr").querySelector(".options");
  const setAside = optionsSetAside.get(select) ?? new Map();
  optionsSetAside.set(select, setAside);
  setAside.set(select.dataset.technique, [...options.childNodes]);
  const prefix = select.name.slice(0, select.name.indexOf("technique:"));
  const wanted = setAside.get(select.value) ?? [namedCopyOf(`options-${select.value}`, prefix, columnOf(select))];
  options.replaceChildren(...wanted);
  select.dataset.technique = select.value;
  if (isOfColumn(select)) showSummary(select);
}

// The button has the name of its list of conditions or paths, which stands just before it.
function addEntry(button, number) {
  const list = button.name.slice(0, button.name.indexOf(":"));
  const entry = namedCopyOf(`entry-${button.dataset.holds}`, `${list}.${number}.`, columnOf(button)).firstElementChild;
  Object.assign(entry.querySelector("[type=hidden]"), { name: button.name, value: number });
  return button.previousElementSibling.appendChild(entry);
}

function changeEntries(button) {
  const entry = button.closest(".part-of-rule");
  const row = button.closest("tr");
  let focused = button;
  if (button.dataset.act === "add") {
    const numbers = [...button.previousElementSibling.children].map((other) => Number(other.firstElementChild.value));
    focused = addEntry(button, Math.max(-1, ...numbers) + 1).querySelector(".key > *");
  } else if (button.dataset.act === "up") {
    entry.previousElementSibling?.before(entry);
    focused = entry.querySelector(".key > *");
  } else {
    focused = entry.parentNode.nextElementSibling;
    entry.remove();
  }
  askSoon({ target: row });
  focused.focus();
}

// A browser cannot bring back the controls that this script added, so after Back the script fills in all of them.
const editedParts = () => [form.elements.empty?.parentNode, ...selects.map((select) => select.closest("tr"))].filter(Boolean);

function valuesIn(part) {
  const fields = [...part.querySelectorAll(":is(input, select, textarea)[name]")];
  return fields.filter((field) => field.type !== "checkbox" || field.checked).map((field) => [field.name, field.value]);
}

function fillIn(part, values) {
  // Filling in a select or a list adds controls further on, which the walker then meets.
  const walker = document.createTreeWalker(part, NodeFilter.SHOW_ELEMENT);
  for (let field = walker.nextNode(); field; field = walker.nextNode()) {
    if (field.matches(".parts-of-rule")) {
      const button = field.querySelector(":scope > [data-act=add]");
      button.previousElementSibling.replaceChildren();
      for (const number of values.getAll(button.name)) addEntry(button, number);
    } else if (field.matches("[name][type=checkbox]")) {
      field.checked = values.has(field.name, field.value);
    } else if (field.matches(":is(input, select, textarea)[name]:not([type=hidden])")) {
      field.value = values.get(field.name) ?? "";
      if (field.matches("[data-technique]")) showOptions(field);
    }
  }
}

function keepEditsForBack() {
  const parts = editedParts();
  const drawn = parts.map((part) => JSON.stringify(valuesIn(part)));
  const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  const key = `edits ${location.href}`;
  const kept = isBack && JSON.parse(sessionStorage.getItem(key));
  // If the saved rules have changed meanwhile, the page shows those.
  if (kept?.drawn === drawn.join()) {
    for (const [index, values] of kept.edits) fillIn(parts[index], new URLSearchParams(values));
  }
  addEventListener("pagehide", () => {
    const edits = parts.map((part, index) => [index, valuesIn(part)]).filter(([index, values]) => JSON.stringify(values) !== drawn[index]);
    if (edits.length) sessionStorage.setItem(key, JSON.stringify({ drawn: drawn.join(), edits }));
    else sessionStorage.removeItem(key);
  });
}

// An input for each other column that the rule reads. Those that stay keep their text and the focus.
function showOthers(place, names) {
  const shown = [...place.querySelectorAll("input")].map((input) => input.dataset.other);
  for (const input of place.querySelectorAll("input")) if (!names.includes(input.dataset.other)) input.parentNode.remove();
  for (const name of names.filter((name) => !shown.includes(name))) {
    const label = place.appendChild(document.createElement("label"));
    label.append(`where ${name} is `, document.createElement("input"));
    label.lastChild.dataset.other = name;
  }
}

async function askForExample(body) {
  try {
    const response = await fetch(form.dataset.trial, { method: "POST", body });
    if (response.redirected) return { problem: "No example: you have been logged out. Log in again in another tab, to keep your edits." };
    if (response.status === 403) return { problem: "No example: it takes the engineer role, and a page opened since you last logged in." };
    if (!response.ok) return { problem: `No example: maskgov answered with error ${response.status}.` };
    return await response.json();
  } catch {
    return { problem: "No example: maskgov did not answer." };
  }
}

async function showExample(row) {
  const trial = row.querySelector(".trial");
  trial.hidden = !form.dataset.trial || !row.classList.contains("masked");
  if (trial.hidden) return;
  if (!trial.firstChild) trial.append(copyOf("trial"));
  const value = trial.querySelector("[data-value]");
  const column = columnOf(row.querySelector("select"));
  const body = new URLSearchParams({ csrfmiddlewaretoken: form.elements.csrfmiddlewaretoken.value, column, value: value.value });
  for (const [name, typed] of valuesIn(row)) body.append(name, typed);
  for (const input of trial.querySelectorAll("[data-other]")) body.append(`other:${input.dataset.other}`, input.value);
  const asked = (row.lastAsked = Symbol());
  const answer = await askForExample(body);
  if (asked !== row.lastAsked) return;
  const output = trial.querySelector("output");
  output.textContent = answer.problem || `→ ${answer.result}`;
  output.className = answer.problem ? "errorlist" : "";
  if (answer.problem) return;
  value.placeholder = answer.value;
  // Conditions and paths speak for themselves, and would move down under the pointer.
  if (!row.querySelector(".parts-of-rule")) row.querySelector("[data-summary]").textContent = answer.words;
  showOthers(trial.querySelector("[data-others]"), answer.reads);
}

// A row shows its unused options and its example once it is touched.
function askSoon({ target }) {
  const row = target.closest("tbody tr");
  if (!row) return;
  row.classList.add("active");
  clearTimeout(row.timer);
  row.timer = setTimeout(showExample, 200, row);
}

const showColumns = () => form.elements.empty && (form.querySelector("[data-columns]").hidden = form.elements.empty.checked);
keepEditsForBack();
selects.forEach(showSummary);
showColumns();
form.addEventListener("change", ({ target }) => target.matches("[data-technique]") && showOptions(target));
form.addEventListener("click", ({ target }) => target.matches("[data-act]") && changeEntries(target));
form.elements.empty?.addEventListener("change", showColumns);
form.addEventListener("input", askSoon);
// A button that moved as it took the focus would miss its click.
for (const kind of ["focusin", "click"]) form.addEventListener(kind, (event) => event.target.closest(".active, [data-act]") || askSoon(event));
form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.closest(".trial") && event.preventDefault());
form.querySelector("[data-keep-rest]")?.addEventListener("click", () => {
  const remaining = selects.filter((select) => "needed" in select.dataset && !select.value);
  for (const select of remaining.filter((select) => !("leftByImport" in select.dataset))) {
    select.value = "keep";
    showOptions(select);
  }
});
