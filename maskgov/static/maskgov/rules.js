"use strict";

const form = document.getElementById("rules");
const selects = [...form.querySelectorAll("select[name^='technique:']")];
const copyOf = (id) => document.getElementById(id)?.content.cloneNode(true) ?? "";
const columnOf = (row) => row.querySelector("select").name.slice("technique:".length);

function showSummary(select) {
  const row = select.closest("tr");
  const summary = row.querySelector("[data-summary]");
  summary.textContent = document.getElementById(`about-${select.value}`)?.textContent ?? summary.dataset.summary;
  row.classList.toggle("undecided", "needed" in select.dataset && !select.value);
  row.classList.toggle("masked", !["", "keep"].includes(select.value));
}

function showOptions(select) {
  const row = select.closest("tr");
  const options = row.querySelector(".options");
  options.replaceChildren(copyOf(`options-${select.value}`));
  for (const field of options.querySelectorAll("[name]")) field.name += columnOf(row);
  showSummary(select);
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

async function showExample(row) {
  const trial = row.querySelector(".trial");
  trial.hidden = !row.classList.contains("masked");
  if (trial.hidden) return;
  if (!trial.firstChild) trial.append(copyOf("trial"));
  const value = trial.querySelector("[data-value]");
  const body = new URLSearchParams({ csrfmiddlewaretoken: form.elements.csrfmiddlewaretoken.value, column: columnOf(row), value: value.value });
  for (const field of row.querySelectorAll("[name]:not([type=checkbox])")) body.append(field.name, field.value);
  for (const input of trial.querySelectorAll("[data-other]")) body.append(`other:${input.dataset.other}`, input.value);
  const asked = (row.lastAsked = Symbol());
  const answer = await fetch(form.dataset.trial, { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ problem: "No example: maskgov did not answer." }));
  if (asked !== row.lastAsked) return;
  const output = trial.querySelector("output");
  output.textContent = answer.problem || `→ ${answer.result}`;
  output.className = answer.problem ? "errorlist" : "";
  if (answer.problem) return;
  value.placeholder = answer.value;
  row.querySelector("[data-summary]").textContent = answer.words;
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
for (const select of selects) {
  showSummary(select);
  select.addEventListener("change", () => showOptions(select));
}
showColumns();
form.elements.empty?.addEventListener("change", showColumns);
form.addEventListener("input", askSoon);
for (const kind of ["focusin", "click"]) form.addEventListener(kind, (event) => event.target.closest(".active") || askSoon(event));
form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.closest(".trial") && event.preventDefault());
form.querySelector("[data-keep-rest]")?.addEventListener("click", () => {
  for (const select of selects.filter((select) => "needed" in select.dataset && !select.value)) {
    select.value = "keep";
    showOptions(select);
  }
});
