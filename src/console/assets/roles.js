// What each role is offered. The server enforces it; the console only leaves out what would be refused.

/** @import { Link, Me } from "./types.js" */

/** @param {Me} me */
export const isAdmin = (me) => me.role === "admin";

/** @param {Me} me */
export const moderates = (me) => isAdmin(me) || me.role === "editor";

/** Whether keys, domains, misses and the feed are shown. @param {Me} me */
export const audits = (me) => isAdmin(me) || me.role === "auditor";

/** @param {Me} me */
export const seesEveryOwner = (me) => audits(me) || moderates(me);

/** @param {Me} me */
export const makesLinks = (me) => moderates(me) || me.role === "writer";

/** @param {Me} me */
export const seesLinks = (me) => makesLinks(me) || me.role === "reader" || me.role === "auditor";

/** @param {Me} me @param {Link} link */
export const mayChange = (me, link) => moderates(me) || (me.role === "writer" && !link.blocked);
