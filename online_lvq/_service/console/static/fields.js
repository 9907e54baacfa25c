// What became of each field of a machine's messages.

import { el, fill, ifChanged, table } from "./dom.js";
import { watch } from "./service.js";

/** It stays hidden for a machine whose readings come in the service's own form. */
export function fieldsCard(key, signal) {
  const summary = el("summary");
  const list = el("div");
  const card = el("details.card.fields", { hidden: true }, summary, list);

  function show({ fields }) {
    const nLearned = fields.filter((field) => field.isLearned).length;
    const row = ({ name, role, isLearned, reason }) => [
      el("bdi", {}, name),
      isLearned ? role : `${role}, left out`,
      reason,
    ];
    card.hidden = !fields.length;
    fill(summary, `Fields: ${nLearned} learned, ${fields.length - nLearned} left out`);
    fill(
      list,
      table(["Field", "Taken for", "Why"], fields.map(row)),
      el("p.muted", {}, "The service's flags --keep and --ignore overrule this."),
    );
  }

  // The page itself tells of a machine that is unknown.
  const hide = () => card.toggleAttribute("hidden", true);
  watch("fields", () => ({ key }), ifChanged(show), signal, hide);
  return card;
}
