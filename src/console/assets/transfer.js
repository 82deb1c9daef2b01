// Importing a file, and exporting the links that match a filter.

/** @import { Filter, ImportResult, Me, Values } from "./types.js" */

import { ApiError, json, queryString } from "./api.js";
import { formDialog } from "./dialog.js";
import { h } from "./dom.js";
import { download } from "./download.js";
import { checkbox, input, select } from "./form.js";
import { capitalize, counted, hostName, number } from "./format.js";
import { toast } from "./widgets.js";

const FILE_MAX_BYTES = 16 << 20;
const FORMATS = [["csv", "CSV, for a spreadsheet"], ["jsonl", "JSON Lines"]];
const DATE_ORDERS = [["", "As the file shows"], ["dmy", "1 February 2025"], ["mdy", "January 2, 2025"]];

/** The fields that stand for the command's flags, by the API's names. @type {Record<string, string>} */
const LABELS = {
  domain: "Domain",
  overwrite: "Replace existing links",
  url_column: "Column of the targets",
  code_column: "Column of the endings",
  target_base: "Base of relative targets",
  date_order: "01/02/2025 means",
};

/** The server's messages name the command's flags. @param {string} message */
function withLabels(message) {
  return message.replace(/--([a-z-]+)/g, (flag, name) => {
    const label = LABELS[name.replaceAll("-", "_")];
    return label ? `“${label}”` : `shorthop import ${flag}`;
  });
}

/** @param {Filter} filter */
export function exportLinks(filter) {
  const scope = queryString(filter) ? "the links that match the filters" : "all the links that you can see";
  /** @param {Values} values */
  const save = ({ format }) => download(`/export${queryString({ ...filter, format: String(format) })}`, `links.${format}`);
  formDialog({ title: "Export", verb: "Download" }, save, h("p", {}, `The file has every field of ${scope}.`), select("Format", "format", FORMATS));
}

/** @param {Me} me @param {() => unknown} changed */
export function importFile(me, changed) {
  /** @param {Values} values */
  async function check({ file, ...options }) {
    if (!(file instanceof File) || file.size > FILE_MAX_BYTES) {
      throw new ApiError(413, "A file of over 16 MiB needs the command shorthop import.", "file");
    }
    // A copy, so that what is imported is what was checked.
    const body = new Blob([await file.arrayBuffer()]);
    /** @param {Filter} more @returns {Promise<ImportResult>} */
    const run = (more) => json("POST", `/import${queryString({ .../** @type {Filter} */ (options), ...more })}`, { body, isLong: true });
    const checked = await run({ dry_run: true, skip_bad: true }).catch((error) => {
      throw new Error(withLabels(error.message));
    });
    if (!dialog.open) return;
    dialog.close();
    confirmImport(file.name, checked, () => run({ skip_bad: checked.bad > 0 }).finally(changed));
  }
  const domains = [["", "As the file says"], ...me.domains.map((host) => [host, hostName(host)])];
  const { dialog } = formDialog(
    { title: "Import a file", verb: "Check it" },
    check,
    input("File", "file", { type: "file", required: true }, "A table, a workbook, another shortener’s export or a site’s redirects, of up to 16 MiB."),
    me.domains.length > 1 && select(LABELS.domain, "domain", domains),
    input("Tag every link", "tag", { placeholder: "None" }),
    checkbox(LABELS.overwrite, "overwrite"),
    h(
      "details",
      {},
      h("summary", {}, "If the file is misread"),
      h(
        "div",
        { class: "stack" },
        input(LABELS.url_column, "url_column"),
        input(LABELS.code_column, "code_column"),
        input(LABELS.target_base, "target_base", { inputmode: "url" }),
        select(LABELS.date_order, "date_order", DATE_ORDERS),
      ),
    ),
  );
}

/** @param {string} name @param {ImportResult} checked @param {() => Promise<ImportResult>} run */
function confirmImport(name, { created, updated, unchanged, bad, problems, warnings }, run) {
  const changes = created + updated;
  async function proceed() {
    if (changes === 0) return;
    const result = await run();
    if (result.error) throw new Error([result.error, result.problems[0]].filter(Boolean).join(". For example, "));
    toast(`Imported ${name}: ${number(result.created)} new, ${number(result.updated)} replaced.`);
  }
  const figures = { New: created, Replaced: updated, "Already here": unchanged, Bad: bad };
  /** @param {string} title @param {string[]} lines */
  const list = (title, lines) =>
    lines.length > 0 && h("section", {}, h("h3", {}, title), h("ul", { class: "notes" }, ...lines.map((line) => h("li", {}, capitalize(withLabels(line))))));
  formDialog(
    { title: `Import ${name}`, verb: changes > 0 ? `Import ${counted(changes, "row")}` : "Done" },
    proceed,
    h("p", {}, changes > 0 ? "Nothing has been imported yet." : "There is nothing to import."),
    h("dl", { class: "totals" }, ...Object.entries(figures).map(([term, count]) => h("div", {}, h("dt", {}, term), h("dd", {}, number(count))))),
    list(problems.length < bad ? `The first ${problems.length} of the bad rows, which are left out` : "Bad rows, which are left out", problems),
    list("Warnings", warnings),
  );
}
