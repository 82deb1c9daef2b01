// Ticking links in the list, and changing the ticked ones together.

/** @import { Link, LinkChange, Me, Values } from "./types.js" */

import { formDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { input } from "./form.js";
import { counted, shortName } from "./format.js";
import { offerUndo } from "./link-actions.js";
import { changeLink, readAgain } from "./link-change.js";
import { mayChange } from "./roles.js";
import { button, messageOf } from "./widgets.js";

/**
 * The selection of one page. `bar` has a box for all, and shows the actions in place of `idle` while any is ticked.
 * @param {Me} me @param {Link[]} links @param {Node} idle @param {() => unknown} changed
 */
export function selection(me, links, idle, changed) {
  const boxes = new Map(links.filter((link) => mayChange(me, link)).map((link) => [link, box(`Select ${shortName(link)}`, update)]));
  const chosen = () => [...boxes].flatMap(([link, { checked }]) => (checked ? [link] : []));
  const all = box("Select all on this page", () => {
    for (const one of boxes.values()) one.checked = all.checked;
    update();
  });
  const count = h("span", { class: "muted", role: "status" });
  const tools = h("div", { class: "tools" }, idle);
  function update() {
    const ticked = chosen();
    all.checked = ticked.length === boxes.size;
    all.indeterminate = ticked.length > 0 && !all.checked;
    fill(count, ticked.length > 0 && `${ticked.length} selected`);
    fill(tools, ticked.length > 0 ? actions(me, ticked, changed) : idle);
  }
  const bar = h("div", { class: "list-bar" }, boxes.size > 0 && h("div", { class: "check" }, all, count), tools);
  /** @param {Link} link */
  const boxOf = (link) => boxes.size > 0 && h("label", { class: "check pick" }, boxes.get(link));
  return { bar, boxOf };
}

/** @param {string} label @param {() => void} onchange */
function box(label, onchange) {
  return h("input", { type: "checkbox", "aria-label": label, onchange });
}

/** Each action is offered if it would change any of the links. @param {Me} me @param {Link[]} links @param {() => unknown} changed */
function actions(me, links, changed) {
  /** @param {string} label @param {string} verb @param {LinkChange} change @param {(link: Link) => unknown} applies */
  const offer = (label, verb, change, applies) =>
    links.some(applies) && button(label, () => changeAll(links.filter(applies), verb, change, changed), { kind: "quiet" });
  /** @param {Values} values */
  const tag = ({ tags }) => changeAll(links, "Tagged", { add_tags: /** @type {string[]} */ (tags) }, changed);
  const askForTags = () =>
    formDialog({ title: `Tag ${counted(links.length, "link")}`, verb: "Add" }, tag, input("Tags to add", "tags", { "data-list": true, required: true }));
  return h(
    "div",
    { class: "actions", role: "group", "aria-label": "Selected links" },
    button("Add tags", askForTags, { kind: "quiet" }),
    offer("Deactivate", "Deactivated", { set: { active: false } }, (link) => link.active),
    offer("Activate", "Activated", { set: { active: true } }, (link) => !link.active),
    offer("Trash", "Deleted", { trash: true }, (link) => !link.trashed_at && me.history_seconds > 0),
    offer("Restore", "Restored", { restore: true }, (link) => link.trashed_at),
  );
}

/** @param {Link[]} links @param {string} verb @param {LinkChange} change @param {() => unknown} changed */
async function changeAll(links, verb, change, changed) {
  /** @param {Link} link */
  async function changeOne(link) {
    const { current, fate } = await readAgain(link);
    if (!current) throw new Error(`${shortName(link)} has been ${fate} by someone else`);
    return changeLink(current, change);
  }
  const results = await Promise.allSettled(links.map(changeOne));
  const done = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  const failure = results.find((result) => result.status === "rejected");
  const left = failure ? ` Not ${counted(links.length - done.length, "other")}: ${messageOf(failure.reason)}` : "";
  async function undo() {
    const failures = (await Promise.allSettled(done.map((it) => it.undo?.()))).filter((it) => it.status === "rejected");
    if (failures.length === 0) return;
    await changed();
    throw new Error(`Undone, but for ${counted(failures.length, "link")}: ${messageOf(failures[0].reason)}`);
  }
  offerUndo(`${verb} ${counted(done.length, "link")}.${left}`, done.length > 0 ? undo : undefined, changed);
  await changed();
}
