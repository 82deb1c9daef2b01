// Drops the second click of a double click if the page has changed under it. It would otherwise press
// whatever has moved to that spot, such as another link's button.

const DOUBLE_CLICK_MS = 500;
const SAME_SPOT_PX = 8;

/** @type {{x: number, y: number, time: number, control: Element | null} | undefined} */
let lastPress;
let isStray = false;

/** Call it when content is replaced. A slow reply moves things long after the click that asked for it. */
export function contentChanged() {
  if (lastPress) lastPress.time = performance.now();
}

export function dropStrayClicks() {
  window.addEventListener("pointerdown", notePress, { capture: true });
  window.addEventListener("keydown", () => (lastPress = undefined), { capture: true });
  window.addEventListener("click", dropIfStray, { capture: true });
}

/** @param {PointerEvent} event */
function notePress({ clientX: x, clientY: y, target }) {
  const time = performance.now();
  const control = target instanceof Element ? target.closest("a, button, input, label, summary") : null;
  const isSoon = lastPress !== undefined && time - lastPress.time < DOUBLE_CLICK_MS;
  const isSameSpot = lastPress !== undefined && Math.hypot(x - lastPress.x, y - lastPress.y) <= SAME_SPOT_PX;
  // Turning pages quickly is meant, and changes nothing.
  isStray = isSoon && isSameSpot && control !== lastPress?.control && !control?.closest(".pager");
  lastPress = { x, y, time, control: isStray ? null : control };
}

/** @param {MouseEvent} event */
function dropIfStray(event) {
  // A click that a key makes has a `detail` of 0.
  if (!isStray || event.detail === 0) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
