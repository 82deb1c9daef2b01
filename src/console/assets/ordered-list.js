// Editing a list whose order matters, and which is saved whole: a link's rules, or a domain's patterns.

/** @import { Child, Values } from "./types.js" */

import { ApiError, isStale } from "./api.js";
import { confirmDialog, formDialog } from "./dialog.js";
import { h } from "./dom.js";
import { changes, input, valuesOf } from "./form.js";
import { button, iconButton, toast } from "./widgets.js";

/**
 * @template Item
 * @typedef {object} OrderedList
 * @property {string} noun
 * @property {Item[]} items
 * @property {(items: Item[]) => Promise<unknown>} put stores the list, onto the version that `items` is
 * @property {() => Promise<unknown>} reload
 * @property {(item?: Item) => Child[]} fields
 * @property {(item: Item | undefined, touched: Values, values: Values) => Item} apply
 */

/** @template Item @param {OrderedList<Item>} list @param {Item[]} items */
async function save({ noun, put, reload }, items) {
  try {
    await put(items);
  } catch (error) {
    if (!isStale(error)) throw error;
    void reload();
    throw new ApiError(412, `Someone else made a change meanwhile, so nothing was saved. Start again from the ${noun}s as they are now.`);
  }
  toast("Saved.");
  void reload();
}

/** Edits the item at `index`, or adds one if that is the list's length. @template Item @param {OrderedList<Item>} list @param {number} index */
function edit(list, index) {
  const item = list.items[index];
  const others = list.items.toSpliced(index, 1);
  /** @param {Values} values */
  function submit({ position, ...values }) {
    return save(list, others.toSpliced(Number(position) - 1, 0, list.apply(item, changes(untouched, values), values)));
  }
  const place = input("Position", "position", { type: "number", min: 1, max: others.length + 1, value: index + 1, required: true });
  const words = item ? { title: `Edit ${list.noun} ${index + 1}`, verb: "Save" } : { title: `Add a ${list.noun}`, verb: "Add" };
  const untouched = valuesOf(formDialog(words, submit, ...list.fields(item), place).form);
}

/** @template Item @param {OrderedList<Item>} list */
export function addButton(list) {
  return button(`Add ${list.noun}`, () => edit(list, list.items.length), { icon: "plus" });
}

/** @template Item @param {OrderedList<Item>} list @param {number} index */
export function itemActions(list, index) {
  const { noun, items } = list;
  const others = () => items.toSpliced(index, 1);
  /** @param {string} label @param {"up" | "down"} icon @param {number} to */
  function mover(label, icon, to) {
    const element = iconButton(label, () => save(list, others().toSpliced(to, 0, ...items.slice(index, index + 1))), { icon });
    element.disabled = to < 0 || to >= items.length;
    return element;
  }
  const words = { title: `Remove ${noun} ${index + 1}?`, verb: "Remove", consequence: "Its visitors will get whatever comes after it." };
  return h(
    "div",
    { class: "actions", role: "group", "aria-label": `${noun} ${index + 1}` },
    mover("Move up", "up", index - 1),
    mover("Move down", "down", index + 1),
    iconButton(`Edit ${noun}`, () => edit(list, index), { icon: "edit" }),
    iconButton(`Remove ${noun}`, () => confirmDialog(words, () => save(list, others())), { icon: "trash" }),
  );
}
