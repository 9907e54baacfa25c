// Mouse and touch on a timeline. A drag selects. The wheel, two fingers, or a drag on the ruler moves the view.

const SHORTEST_DRAG = 4; // pixels

/** `select` is given a stretch, and whether the drag has ended. */
export function attachGestures(timeline, viewport, select) {
  const { element } = timeline;
  const pointers = new Map(); // where each is, and where and at what time it came down
  let mode = null;

  /** Put the time `t` under the pixel `x`, in a view of this length. */
  const pin = (t, x, length) => viewport.move(t, timeline.place(timeline.timeAt(x)), length);
  const dragged = ({ t, x }) => ({
    start: Math.min(t, timeline.timeAt(x)),
    end: Math.max(t, timeline.timeAt(x)),
  });

  element.addEventListener(
    "wheel",
    (event) => {
      if (!timeline.view) return;
      event.preventDefault();
      const t = timeline.timeAt(event.clientX);
      const pixels = event.deltaMode ? 30 : 1;
      const sideways = event.deltaX || (event.shiftKey ? event.deltaY : 0);
      if (Math.abs(sideways) >= Math.abs(event.deltaY))
        pin(t + (viewport.length * sideways * pixels) / 1000, event.clientX);
      else pin(t, event.clientX, viewport.length * 2 ** ((event.deltaY * pixels) / 200));
    },
    { passive: false },
  );

  element.addEventListener("pointerdown", (event) => {
    if (!timeline.view || event.button > 1) return;
    if (event.isPrimary) pointers.clear();
    const pans = event.shiftKey || event.button === 1 || timeline.ruler.contains(event.target);
    pointers.set(event.pointerId, {
      from: event.clientX,
      x: event.clientX,
      t: timeline.timeAt(event.clientX),
      pans,
    });
    if (mode === "select") select(null, true);
    mode = pointers.size > 1 ? "pinch" : null;
  });

  element.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer || !event.buttons) return;
    pointer.x = event.clientX;
    if (!mode && Math.abs(pointer.x - pointer.from) >= SHORTEST_DRAG) mode = pointer.pans ? "pan" : "select";
    if (mode) element.setPointerCapture(event.pointerId); // not before, or a click on a mark would be lost
    if (mode === "select") select(dragged(pointer), false);
    if (mode === "pan") pin(pointer.t, pointer.x);
    if (mode === "pinch" && pointers.size === 2) {
      const [a, b] = pointers.values();
      const wanted = (Math.abs(a.t - b.t) * timeline.surface.clientWidth) / Math.max(Math.abs(a.x - b.x), 1);
      pin((a.t + b.t) / 2, (a.x + b.x) / 2, wanted);
    }
  });

  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, (event) => {
      if (mode === "select")
        select(type === "pointerup" ? dragged(pointers.get(event.pointerId)) : null, true);
      pointers.delete(event.pointerId);
      if (!pointers.size) mode = null;
    });
  }
}
