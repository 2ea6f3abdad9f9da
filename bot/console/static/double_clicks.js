// The next page can arrive between the two halves of a double click, with Resume where Pause was. So the second half
// presses no button of a form that changes something. This is no module, since those run after a page is first drawn.

document.addEventListener(
  "click",
  (event) => {
    const [KEY, DOUBLE_CLICK_MS, SAME_PLACE_PX] = ["last click", 500, 4];
    if (!event.detail) return; // A key pressed it.
    const now = performance.timeOrigin + event.timeStamp;
    const [x, y, at] = JSON.parse(sessionStorage.getItem(KEY)) ?? [];
    sessionStorage.setItem(KEY, JSON.stringify([event.clientX, event.clientY, now]));
    const form = event.target.closest("button")?.form;
    if (!form || form.method === "get") return;
    // Not every device counts clicks from one page to the next.
    const isSoonAfter = Math.abs(now - at) < DOUBLE_CLICK_MS;
    const isSamePlace = Math.hypot(event.clientX - x, event.clientY - y) <= SAME_PLACE_PX;
    if (event.detail > 1 || (isSoonAfter && isSamePlace && !form.dataset.draft)) event.preventDefault();
  },
  true,
);
