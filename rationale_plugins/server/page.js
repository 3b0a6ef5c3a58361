"use strict";
const getElement = (id) => document.getElementById(id);
const form = getElement("input");

async function requestCard(row) {
  const response = await fetch("card", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(row),
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).detail : `HTTP status ${response.status}`);
}

async function submitForm(event) {
  event.preventDefault();
  if (getElement("submit").disabled) return;
  // A model that needs no query refuses a blank one, so empty optional boxes are omitted.
  const row = Object.fromEntries([...new FormData(form)].filter(([, text]) => text));
  getElement("submit").disabled = getElement("result").hidden = true;
  getElement("status").value = "Predicting…";
  getElement("error").textContent = "";
  const startTime = performance.now();
  try {
    const { html, prediction } = await requestCard(row);
    // The templates have escaped the card's text.
    getElement("card").innerHTML = html;
    getElement("json").lastElementChild.textContent = JSON.stringify(prediction, null, 2);
    getElement("result").hidden = false;
    getElement("status").value = `Done in ${((performance.now() - startTime) / 1000).toFixed(1)} s`;
    getElement("card").scrollIntoView({ block: "nearest" });
  } catch (error) {
    getElement("status").value = "";
    getElement("error").textContent =
      error instanceof TypeError ? "The server did not respond." : `Error: ${error.message}`;
  } finally {
    getElement("submit").disabled = false;
  }
}

form.addEventListener("submit", submitForm);
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
getElement("example")?.addEventListener("click", () => {
  for (const box of form.querySelectorAll("[data-example]")) box.value = box.dataset.example;
  form.requestSubmit();
});
