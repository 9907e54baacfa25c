// Choosing or typing a class.

import { button, el, fill, form, ifChanged } from "./dom.js";
import { named, tagOf } from "./names.js";
import { watch } from "./service.js";

export class Picker {
  /** `give` is given the fields of a label, and resolves to whether that worked. */
  constructor(give, signal) {
    Object.assign(this, { give, signal, classes: [], chips: el("div.chips") });
    this.input = el("input", {
      required: true,
      maxlength: 200,
      placeholder: "Type a class",
      "aria-label": "Class",
      dir: "auto",
    });
    this.input.addEventListener("keydown", (event) => event.key === "Escape" && this.input.blur());
    const normal = el("input", { type: "checkbox" });
    this.typing = form(
      () => this.submit({ label: tagOf(this.input.value, this.classes), normal: normal.checked }),
      el("div.joined", {}, this.input, el("button.primary", {}, "Label")),
      el("label.check", {}, normal, "The class that I type is normal, not a fault"),
    );
    this.element = el("div.picker", {}, this.chips, this.typing);
  }

  get shortcuts() {
    const pick = (i) => (event) => i < this.classes.length && !event.repeat && this.choose(this.classes[i]);
    return {
      ...Object.fromEntries([..."123456789"].map((digit, i) => [digit, pick(i)])),
      l: () => this.input.focus(),
    };
  }

  /** Keep the buttons in step with this key's classes. */
  follow(key) {
    this.key = key;
    if (this.refresh) this.refresh();
    else
      this.refresh = watch(
        "choices",
        () => ({ key: this.key }),
        ifChanged((found) => this.show(found)),
        this.signal,
      );
  }

  /** What was typed or ticked for one stretch must not hold for the next. */
  clear() {
    this.typing.reset();
    this.input.blur();
  }

  choose(label) {
    this.clear();
    this.submit({ label, isChosen: true });
  }

  async submit(fields) {
    await this.give(fields);
    this.refresh?.();
  }

  show({ group, classes }) {
    this.classes = inTheirPlaces(group, classes);
    const chip = (tag, i) => {
      const number = i < 9 && el("kbd", { "aria-hidden": "true" }, i + 1);
      return button([number, named(tag)], () => this.choose(tag), { "data-id": tag });
    };
    fill(this.chips, this.classes.map(chip));
  }
}

/** A class keeps its number in this browser. A new one takes a place that is free, as after a renaming. */
function inTheirPlaces(group, classes) {
  const name = `classes of ${group}`;
  const before = JSON.parse(localStorage.getItem(name)) ?? [];
  const added = classes.filter((tag) => !before.includes(tag));
  const kept = before.map((tag) => (classes.includes(tag) ? tag : added.shift())).filter(Boolean);
  localStorage.setItem(name, JSON.stringify([...kept, ...added]));
  return [...kept, ...added];
}
