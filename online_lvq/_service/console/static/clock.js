// A key's times, which are plain numbers, as text. Dates are shown in the viewer's zone.

const DAY = 86_400;
const STEPS = [
  1,
  2,
  5,
  10,
  15,
  30,
  60,
  120,
  300,
  600,
  900,
  1800,
  3600,
  7200,
  10_800,
  21_600,
  43_200,
  DAY,
  2 * DAY,
  7 * DAY,
];
const DATE = { day: "numeric", month: "short" };
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const UNITS = [
  [DAY, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];

const formats = new Map(); // making one is slow

function formatOf(options) {
  const name = JSON.stringify(options);
  if (!formats.has(name)) formats.set(name, new Intl.DateTimeFormat("en-GB", options));
  return formats.get(name);
}

function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return `${seconds < 10 ? Number(seconds.toPrecision(2)) : Math.round(seconds / size)} ${unit}`;
}

export function ago(then, now) {
  if (then === null) return "never";
  return now - then < 3 ? "just now" : `${duration(Math.round(now - then))} ago`;
}

/** A time by the service's clock, in seconds. */
export const wallTime = (seconds) => formatOf({ ...DATE, year: "numeric", ...TIME }).format(1000 * seconds);

/** For a field that takes a date and a time, in the viewer's zone. */
export function asLocalInput(milliseconds) {
  const shift = 60_000 * new Date(milliseconds).getTimezoneOffset();
  return new Date(milliseconds - shift).toISOString().slice(0, 16);
}

/** `perSecond` is null if the times are no dates, such as a count of readings. */
export function clockOf({ perSecond, hasZone }) {
  if (!perSecond) {
    const moment = (t) => Number(t.toPrecision(12)).toLocaleString("en", { maximumFractionDigits: 6 });
    return {
      zone: "Times are the machine's own count, not dates",
      moment,
      stretch: ({ start, end }) => `${moment(start)} to ${moment(end)}`,
      ticks: (view, most) =>
        multiples(view, roundStep((view.end - view.start) / most)).map((t) => ({ t, text: moment(t) })),
    };
  }
  const timeZone = hasZone ? undefined : "UTC";
  const date = (t) => new Date(Math.round((t / perSecond) * 1000));
  const write = (t, options) => formatOf({ ...options, timeZone }).format(date(t));
  const offset = (t) => (hasZone ? -60 * date(t).getTimezoneOffset() : 0);
  const time = (t) => write(t, { ...TIME, second: "2-digit" });
  const day = (t) => write(t, { ...DATE, year: "numeric" });
  return {
    zone: hasZone
      ? `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`
      : "Times are as the machine wrote them, with no zone",
    moment: (t) => `${day(t)}, ${time(t)}`,
    fromInput: (text) => (new Date(hasZone ? text : `${text}Z`) / 1000) * perSecond,
    stretch({ start, end }) {
      const last = day(start) === day(end) ? time(end) : this.moment(end);
      // Across a change of summer time, the times alone would not fit the length.
      const zone = (t) =>
        offset(start) === offset(end) ? "" : ` ${write(t, { timeZoneName: "short" }).split(" ").at(-1)}`;
      return `${this.moment(start)}${zone(start)} to ${last}${zone(end)} (${duration((end - start) / perSecond)})`;
    },
    ticks(view, most) {
      const least = (view.end - view.start) / perSecond / most;
      const step =
        least < 0.5
          ? roundStep(least)
          : (STEPS.find((each) => each >= least) ?? DAY * roundStep(least / DAY));
      const shift = offset(view.start);
      const local = { start: view.start / perSecond + shift, end: view.end / perSecond + shift };
      return multiples(local, step).map((second) => {
        // The offset may change within the view. A short step crosses that evenly, and a long one must be mended.
        const t = (second - (step > 3600 ? offset((second - shift) * perSecond) : shift)) * perSecond;
        if (write(t, TIME) === "00:00" && step >= 60) return { t, text: write(t, DATE) };
        const seconds =
          step < 60 ? { second: "2-digit", fractionalSecondDigits: step < 1 ? 3 : undefined } : {};
        return { t, text: write(t, { ...TIME, ...seconds }) };
      });
    },
  };
}

export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

export function multiples({ start, end }, step) {
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(end / step) - first + 1 }, (_, i) => (first + i) * step);
}
