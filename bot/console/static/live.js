// Keeps each [data-live] part as the server would draw it now. Only what differs is touched, so focus, selection,
// scrolling and whatever was typed or opened stay as they are. A page that is out of view asks for nothing.

const OURS = new Set(["open", "data-label"]);
const GONE = 404;
const parts = () => [...document.querySelectorAll("[data-live]")];
const isSame = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches(".menu[open], input:not([type=hidden]), textarea, select")) return;
  for (const name of old.getAttributeNames()) {
    if (!OURS.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!OURS.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(parent, fresh) {
  let next = parent.firstChild;
  const dropUntil = (kept) => {
    while (next !== kept) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
  };
  for (const wanted of [...fresh.childNodes]) {
    let match = next;
    while (wanted.id && match && !isSame(match, wanted)) match = match.nextSibling;
    if (match && isSame(match, wanted)) {
      dropUntil(match);
      patch(match, wanted);
      next = match.nextSibling;
    } else {
      parent.insertBefore(wanted, next);
    }
  }
  dropUntil(null);
}

// The answer to a form may stand at another form's address.
const address = () => document.querySelector("form[data-draft]")?.getAttribute("action") ?? location.href;

async function refresh() {
  let response, html;
  try {
    response = await fetch(address(), { headers: { "Larkwatch-Live": "1" }, signal: AbortSignal.timeout(20_000) });
    html = await response.text();
  } catch {
    response = null;
  }
  document.getElementById("offline").hidden = Boolean(response) && response.status < 500;
  document.getElementById("signed-out").hidden = response?.status !== 401;
  const isGone = response?.status === GONE;
  if (!(response?.ok || isGone)) return;
  const page = new DOMParser().parseFromString(html, "text/html");
  if (isGone && document.querySelector("form[data-draft]")) {
    document.getElementById("gone").hidden = false;
    return GONE;
  }
  // Once its subject has gone, a page says only that.
  for (const part of isGone ? [document.getElementById("main")] : parts()) {
    const fresh = page.getElementById(part.id);
    if (fresh && isGone) part.replaceChildren(...fresh.childNodes);
    else if (fresh) patch(part, fresh);
  }
  if (isGone || document.querySelector("#heading[data-live]")) document.title = page.title;
  document.dispatchEvent(new Event("refreshed"));
  return response.status;
}

function pause(seconds) {
  return new Promise((resolve) => {
    const timer = document.hidden ? null : setTimeout(resolve, seconds * 1000);
    document.onvisibilitychange = () => resolve(clearTimeout(timer));
  });
}

export async function keepLive() {
  for (;;) {
    const intervals = parts().map((part) => Number(part.dataset.live)).filter(Boolean);
    if (!intervals.length) return;
    await pause(Math.min(...intervals));
    if (!document.hidden && (await refresh()) === GONE) return;
  }
}
