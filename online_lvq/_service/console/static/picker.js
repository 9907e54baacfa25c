// Choosing or typing a class.

import { button, el, fill, form } from "./dom.js";
import { named, tagOf } from "./names.js";
import { get } from "./service.js";

export class Picker {
  /** `choose` is given a class and whether to make it a normal one, and resolves to whether that worked. */
  constructor(choose) {
    [this.choose, this.classes, this.chips] = [choose, [], el("div.chips")];
    this.input = el("input", {
      required: true,
      maxlength: 200,
      placeholder: "Type a class",
      "aria-label": "Class",
      dir: "auto",
    });
    this.input.addEventListener("keydown", (event) => event.key === "Escape" && this.input.blur());
    const normal = el("input", { type: "checkbox" });
    const submit = async () => {
      if (!(await choose(tagOf(this.input.value, this.classes), normal.checked))) return;
      typing.reset();
      this.input.blur();
    };
    const typing = form(
      submit,
      el("div.joined", {}, this.input, el("button.primary", {}, "Label")),
      el("label.check", {}, normal, "The class that I type is normal, not a fault"),
    );
    this.element = el("div.picker", {}, this.chips, typing);
  }

  get shortcuts() {
    const pick = (i) => (event) =>
      i < this.classes.length && !event.repeat && this.choose(this.classes[i], false);
    return {
      ...Object.fromEntries([..."123456789"].map((digit, i) => [digit, pick(i)])),
      l: () => this.input.focus(),
    };
  }

  async load(key) {
    this.classes = (await get("choices", { key }).catch(() => this)).classes;
    const chip = (tag, i) =>
      button(
        [i < 9 && el("kbd", { "aria-hidden": "true" }, i + 1), named(tag)],
        () => this.choose(tag, false),
        { "data-id": tag },
      );
    fill(this.chips, this.classes.map(chip));
  }
}
