// Which stretch of time a timeline shows.

const SETTLE = 150; // milliseconds after a move, before its data is fetched
const BEFORE_WEAR = 1500; // samples, since it is reported long after it began

export class Viewport {
  /** The `first` view is as `query` gives it. `onMove` is called at each move, and `onRest` after the last. */
  constructor(timeline, first, onMove, onRest) {
    Object.assign(this, { timeline, first, onMove, onRest });
    this.isLive = !("start" in first); // then it follows the latest reading
  }

  get length() {
    return this.timeline.view.end - this.timeline.view.start;
  }

  get query() {
    if (!this.timeline.view) return this.first;
    return this.isLive ? { length: this.length } : this.timeline.view;
  }

  show(data) {
    this.timeline.show(data, this.isLive && !this.settling ? data.view : (this.timeline.view ?? data.view));
    this.onMove();
  }

  /** Put the time `t` so far across a view of this length, as nearly as the history allows. */
  move(t, share, length = this.length) {
    const { first, last, step } = this.timeline.data.axis;
    const shortest = Math.max(4 * step, 1e-13 * Math.abs(last));
    length = Math.max(Math.min(length, Math.max(2 * (last - first), 100 * step)), shortest);
    const end = Math.min(Math.max(t + (1 - share) * length, first + length / 2), last);
    this.isLive = end === last;
    this.timeline.look({ start: end - length, end });
    this.onMove();
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.settling = null;
      this.onRest();
    }, SETTLE);
  }

  /** About the selection, if that is in view. */
  zoom(factor) {
    const { selection, view, place } = this.timeline;
    const middle = selection ? place((selection.start + selection.end) / 2) : -1;
    const share = 0 <= middle && middle <= 1 ? middle : this.isLive ? 1 : 0.5;
    this.move(view.start + share * this.length, share, factor * this.length);
  }

  pan(direction) {
    this.move(this.timeline.view.start, -direction / 4);
  }

  showLatest(length) {
    this.move(this.timeline.data.axis.last, 1, length);
  }

  showAll() {
    this.showLatest(this.timeline.data.axis.last - this.timeline.data.axis.first);
  }

  reveal({ kind, start, end, ongoing }) {
    const { view, data } = this.timeline;
    if (kind === "drift") {
      const first = Math.max(start - BEFORE_WEAR * data.axis.step, data.axis.first);
      return this.move(first, 0, end - first);
    }
    const isInView = start >= view.start && (end <= view.end || (ongoing && this.isLive));
    if (isInView && end - start > this.length / 100) return;
    this.move((start + end) / 2, 0.5, Math.max(3 * (end - start), 100 * data.axis.step));
  }
}
