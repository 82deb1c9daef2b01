// The people who are signed in: admins end their sessions.

/** @import { Me, Session } from "./types.js" */

import { json, nullIfMissing, send } from "./api.js";
import { confirmDialog } from "./dialog.js";
import { h } from "./dom.js";
import { dateTime } from "./format.js";
import { isAdmin } from "./roles.js";
import { badge, button, loader, table, titledCard, toast } from "./widgets.js";

/** It is empty while nobody is signed in. @param {Me} me */
export function sessionsCard(me) {
  const list = loader(async (signal) => {
    /** @type {{sessions: Session[]}} */
    const { sessions } = await json("GET", "/sessions", { signal });
    if (sessions.length === 0) return h("div");
    const rows = sessions.map((session) => [
      h("div", { class: "line" }, h("bdi", { class: "name" }, session.name), session.id === me.session && badge("You", "good")),
      badge(session.role),
      h("bdi", {}, session.owner),
      h("span", { class: "whole" }, dateTime(session.created_at)),
      h("span", { class: "whole" }, dateTime(session.expires_at)),
      isAdmin(me) && button("End", () => end(session, list.reload), { kind: "quiet" }),
    ]);
    return titledCard("Sessions", "The people who have signed in through the provider.", null, table(["Person", "Role", "Owner", "Since", "Until", ""], rows));
  });
  return list.element;
}

/** @param {Session} session @param {() => unknown} reload */
function end(session, reload) {
  const consequence = `${session.name} will be signed out of that browser, and can sign in again for as long as the provider allows it.`;
  confirmDialog({ title: "End this session?", verb: "End", consequence }, async () => {
    await send("DELETE", `/sessions/${session.id}`).catch(nullIfMissing);
    toast("Ended.");
    reload();
  });
}
