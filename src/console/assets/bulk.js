// One change to all the links that match a filter. It is counted first, and made only after a second question.

/** @import { BulkResult, Filter, LinkChange, Me, Values } from "./types.js" */

import { ApiError, json } from "./api.js";
import { confirmDialog, formDialog } from "./dialog.js";
import { h } from "./dom.js";
import { input, select } from "./form.js";
import { counted, hostName, number } from "./format.js";
import { moderates } from "./roles.js";
import { toast } from "./widgets.js";

/** @typedef {{label: string, verb: string, change: (tags: string[]) => LinkChange, takesTags?: true, offered?: (me: Me) => boolean}} Operation */

/** @type {Record<string, Operation>} */
export const OPERATIONS = {
  tag: { label: "Add tags", verb: "tagged", takesTags: true, change: (add_tags) => ({ add_tags }) },
  untag: { label: "Remove tags", verb: "untagged", takesTags: true, change: (remove_tags) => ({ remove_tags }) },
  deactivate: { label: "Deactivate", verb: "deactivated", change: () => ({ set: { active: false } }) },
  activate: { label: "Activate", verb: "activated", change: () => ({ set: { active: true } }) },
  block: { label: "Block, and ban their targets", verb: "blocked", offered: moderates, change: () => ({ set: { blocked: true, ban_target: true } }) },
  unblock: { label: "Unblock", verb: "unblocked", offered: moderates, change: () => ({ set: { blocked: false } }) },
  trash: { label: "Move to the trash", verb: "moved to the trash", offered: (me) => me.history_seconds > 0, change: () => ({ trash: true }) },
  restore: { label: "Restore from the trash", verb: "restored", change: () => ({ restore: true }) },
  erase: { label: "Erase, with their clicks and history", verb: "erased for good", change: () => ({ delete: true }) },
};

/** @param {Me} me @param {Filter} filter @param {() => unknown} changed */
export function chooseBulkChange(me, filter, changed) {
  const offered = Object.entries(OPERATIONS).filter(([, operation]) => operation.offered?.(me) ?? true);
  const choice = select("Change", "operation", offered.map(([name, { label }]) => [name, label]));
  const tags = input("Tags", "tags", { "data-list": true, placeholder: "Separated by commas" });
  choice.addEventListener("change", () => (tags.hidden = !OPERATIONS[String(new FormData(form).get("operation"))].takesTags));
  /** @param {Values} values */
  function count(values) {
    const operation = OPERATIONS[String(values.operation)];
    if (operation.takesTags && !values.tags) throw new ApiError(400, "Name a tag.", "tags");
    return confirmBulkChange(dialog, filter, operation.verb, operation.change(/** @type {string[]} */ (values.tags)), changed);
  }
  const { dialog, form } = formDialog({ title: "Change all matching links", verb: "Count them" }, count, choice, tags);
}

/**
 * Counts, and then asks in place of the dialog that has led here.
 * @param {HTMLDialogElement} from @param {Filter} filter @param {string} verb @param {LinkChange} change @param {() => unknown} changed
 */
export async function confirmBulkChange(from, filter, verb, change, changed) {
  /** @param {boolean} dry_run @returns {Promise<BulkResult>} */
  const run = (dry_run) => json("POST", "/bulk", { body: { filter, ...change, dry_run }, isLong: true });
  const counts = await run(true);
  const { matched, would_change = 0 } = counts;
  if (!from.open) return;
  if (would_change === 0) throw new Error(`Of the ${counted(matched, "matching link")}, none would be ${verb}.${refusal(counts)}`);
  from.close();
  const consequence = `${counted(would_change, "link")} will be ${verb}${would_change < matched ? `, of the ${number(matched)} that match` : ""}.`;
  async function proceed() {
    const result = await run(false).finally(changed);
    toast(`${counted(result.changed, "link")} ${verb}.${refusal(result)}`, result.refused > 0 ? "bad" : "");
  }
  const words = { title: "Change them all?", verb: `Change ${counted(would_change, "link")}`, consequence };
  confirmDialog(words, proceed, counts.refused > 0 && h("p", { class: "hint" }, refusal(counts)));
}

/** @param {BulkResult} result */
function refusal({ refused, refusals: [first] }) {
  return first ? ` ${counted(refused, "link")} cannot be, such as ${hostName(first.domain)}/${first.code}: ${first.detail}.` : "";
}
