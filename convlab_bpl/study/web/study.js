// The study page: renders the open trial and submits messages and answers.

const selectOne = (selector) => document.querySelector(selector);
const selectAll = (selector) => [...document.querySelectorAll(selector)];
const messageInput = selectOne("#message").elements.text;
const LIMIT_WARNING_THRESHOLD = 5;
const REQUEST_TIMEOUT_MS = 120_000;
const STORAGE_ERROR_TEXT = "This study needs your browser's storage, which is blocked or full. " +
  "Allow cookies and site data for this site, and reload the page.";

// The open trial, as the server serializes it. Between two trials it has only a `mode`.
let trial = {};
// Unsubmitted state: the `fields` of each form, the selected `ending`, and an `unanswered` message.
// It is saved in localStorage, so that it survives a reload.
let draft = {};
let isBusy = false;
let participant;

function saveDraft(changes) {
  Object.assign(draft, changes);
  draft.fields = selectAll("form").map((form) => Object.fromEntries(new FormData(form)));
  try {
    localStorage.setItem(`draft ${trial.id}`, JSON.stringify(draft));
  } catch {
    showStatus(STORAGE_ERROR_TEXT);
  }
}

function openTrial(newTrial) {
  trial = newTrial;
  draft = JSON.parse(localStorage[`draft ${trial.id}`] ?? "{}");
  selectAll("form").forEach((form, index) => {
    form.reset();
    for (const [name, value] of Object.entries(draft.fields?.[index] ?? {})) form.elements[name].value = value;
  });
}

// Returns the JSON response. A thrown error has a `status` if the server refused the request.
async function postJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Error(result.error), { status: response.status });
  return result;
}

function showStatus(text) {
  selectOne("#status").textContent = text;
}

// Runs one step at a time. After an error, "Try again" runs `retryStep`.
async function runStep(step, retryStep = loadTrial) {
  if (isBusy) return;
  // Disabling or hiding the focused element moves the focus to the body.
  const focused = document.activeElement;
  isBusy = true;
  showStatus("");
  selectOne("#retry").hidden = true;
  renderPage();
  try {
    await step();
  } catch (error) {
    const cause = error.status ? error.message : "the server did not answer";
    showStatus(`That did not work: ${cause}.`);
    selectOne("#retry").hidden = false;
    selectOne("#retry").onclick = () => runStep(retryStep, retryStep);
  }
  isBusy = false;
  renderPage();
  restoreFocus(focused);
}

const canFocus = (element) => element.offsetParent && !element.disabled;

function restoreFocus(previous) {
  if (canFocus(document.activeElement)) return;
  [previous, selectOne("#retry"), selectOne("#next button"), messageInput].find(canFocus)?.focus({ preventScroll: true });
}

// String children become text nodes, so they are never parsed as markup.
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function formatLimitNotice() {
  if (trial.over) {
    return `${trial.left === 0 ? "You have sent all your messages" : "The dialogue has ended"}. Please rate it.`;
  }
  const hint = trial.ended && !draft.ending ? 'You said goodbye. Press "I am done" to rate the dialogue, or keep typing.' : "";
  if ((trial.left ?? Infinity) > LIMIT_WARNING_THRESHOLD) return hint;
  return `${hint} You can send ${trial.left} more ${trial.left === 1 ? "message" : "messages"}.`;
}

function renderPage() {
  const isRating = Boolean(trial.over || draft.ending);
  const isWaiting = isBusy || Boolean(draft.unanswered);
  selectOne("main").dataset.mode = trial.mode ?? "";
  for (const mode of ["talk", "compare"]) selectAll(`.${mode}`).forEach((element) => (element.hidden = trial.mode !== mode));
  selectOne("#next").hidden = trial.mode !== "saved";
  selectOne("#goal").hidden = !trial.goal;
  selectOne("#bookings").hidden = !trial.bookings;
  selectOne("#rating").hidden = !isRating;
  selectOne("#message").hidden = selectOne("#end-actions").hidden = isRating;
  selectOne("#back").hidden = Boolean(trial.over);
  selectOne("#rating").elements.successQuestion.hidden = draft.ending === "gave up";
  selectAll("#rating [name=success]").forEach((choice) => (choice.required = draft.ending !== "gave up"));
  selectAll("form button").forEach((button) => (button.disabled = isWaiting));
  selectOne("#finish").disabled = selectOne("#give-up").disabled = isWaiting || !trial.turns?.length;
  selectOne("#limit").textContent = formatLimitNotice();
  selectOne("#goal ol").replaceChildren(...(trial.goal ?? []).map((paragraph) => createElement("li", "", paragraph)));
  selectOne("#bookings ul").replaceChildren(...(trial.bookings ?? []).map(({ words, reference }) =>
    createElement("li", "", `${words}. Reference ${reference}.`)));
  selectOne("#turns").replaceChildren(...(trial.turns ?? []).flatMap((turn) => [
    createElement("p", "user", turn.user),
    createElement("p", "paraphrase", `Understood: ${turn.understood || "nothing"}`),
    createElement("p", "system", turn.system),
  ]));
  if (draft.unanswered) {
    const state = isBusy ? "Waiting for the reply…" : "No reply has come.";
    selectOne("#turns").append(createElement("p", "user", draft.unanswered.text), createElement("p", "waiting", state));
  }
  selectOne("#turns").scrollTop = selectOne("#turns").scrollHeight;
  selectAll(".pair .dialogue").forEach((dialogue, index) => {
    const names = { user: "User", system: `System ${"AB"[index]}` };
    dialogue.replaceChildren(...(trial.dialogues?.[index] ?? []).map(([speaker, text]) =>
      createElement("p", speaker, createElement("b", "", names[speaker]), text)));
  });
}

// Fetches the participant's open trial, and resends an unanswered message.
async function loadTrial() {
  openTrial(await postJson("trial", { participant }));
  if (trial.mode === "done") showStatus("There is nothing left to judge. Thank you.");
  if (draft.unanswered) await sendMessage();
}

// The confirmation is shown alone: above the next trial's form it would seem to refer to that form.
function showSaved(confirmation) {
  localStorage.removeItem(`draft ${trial.id}`);
  openTrial({ mode: "saved" });
  showStatus(confirmation);
  scrollTo(0, 0);
}

const ALREADY_ANSWERED_TEXT = "Your answer for that goal was saved earlier.";

async function sendMessage() {
  renderPage();
  try {
    trial = await postJson(`trial/${trial.id}/say`, draft.unanswered);
    saveDraft({ unanswered: null });
  } catch (error) {
    if (error.status === 404) return showSaved(ALREADY_ANSWERED_TEXT);
    if (!error.status) throw error;
    messageInput.value = `${draft.unanswered.text} ${messageInput.value}`.trim();
    saveDraft({ unanswered: null });
    showStatus(`Your message was not taken: ${error.message}.`);
    if (error.status === 409) await loadTrial();
  }
}

async function submitAnswer(values) {
  let confirmation = "Thank you, your answer is saved.";
  try {
    await postJson(`trial/${trial.id}/answer`, values);
  } catch (error) {
    if (error.status !== 404) throw error;
    confirmation = ALREADY_ANSWERED_TEXT;
  }
  showSaved(confirmation);
}

// A retry reads the form again, since it stays editable after an error.
function onSubmitAnswer(selector, buildAnswer) {
  const form = selectOne(selector);
  const submit = () => submitAnswer(buildAnswer(Object.fromEntries(new FormData(form))));
  form.onsubmit = (event) => {
    event.preventDefault();
    runStep(submit, submit);
  };
}

function setEnding(ending) {
  if (!selectOne("#retry").hidden) showStatus("");
  selectOne("#retry").hidden = true;
  saveDraft({ ending });
  renderPage();
  [messageInput, ...selectAll("#rating input")].find(canFocus).focus();
}

function initializePage() {
  try {
    participant = localStorage.getItem("participant") ?? crypto.getRandomValues(new Uint32Array(4)).join("-").padEnd(16, "0");
    localStorage.setItem("participant", participant);
  } catch {
    return showStatus(STORAGE_ERROR_TEXT);
  }
  runStep(loadTrial);
}

selectOne("#message").onsubmit = (event) => {
  event.preventDefault();
  const text = messageInput.value.trim();
  messageInput.focus();
  if (!text) return;
  runStep(() => {
    messageInput.value = "";
    saveDraft({ unanswered: { text, turn: trial.turns.length } });
    return sendMessage();
  });
};
onSubmitAnswer("#rating", ({ success, score, comment }) => {
  const gaveUp = draft.ending === "gave up";
  return { success: success === "yes" && !gaveUp, score: Number(score), gave_up: gaveUp, comment };
});
onSubmitAnswer("#preference", (fields) => fields);
selectOne("main").oninput = () => saveDraft();
selectOne("#finish").onclick = () => setEnding("done");
selectOne("#give-up").onclick = () => setEnding("gave up");
selectOne("#back").onclick = () => setEnding(null);
selectOne("#next button").onclick = () => runStep(loadTrial);
initializePage();
