// Where the viewer is in the list of links, so that a link's page, Back and a reload return there.

/** @typedef {{cursors: string[], scroll: number}} Place the cursors that led to a page, and how far down it is */

/** @type {{address: string, place: Place}} */
let last = { address: "#/", place: { cursors: [], scroll: 0 } };
let isReturning = false;

/** @param {Place} place */
export function keepPlace(place) {
  last = { address: location.hash || "#/", place };
  history.replaceState(place, "");
}

/** Returns the place at which the list should open. @returns {Place} */
export function takePlace() {
  const place = isReturning ? last.place : history.state;
  isReturning = false;
  return { cursors: place?.cursors ?? [], scroll: place?.scroll ?? 0 };
}

export const listAddress = () => last.address;

/** Makes the list open where it was left. Call it just before going to its address. */
export function willReturn() {
  isReturning = true;
}

export function forgetPlace() {
  last = { address: "#/", place: { cursors: [], scroll: 0 } };
}
