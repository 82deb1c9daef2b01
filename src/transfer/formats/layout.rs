//! Finds a table's separator, its header or the lack of one, and where its rows start.

use super::delimited::{self, WHOLE_LINE};
use super::table::{TableHeader, TableKind, TableLayout};
use crate::transfer::columns::{ColumnMap, header_score};
use crate::transfer::dialect::FileDialect;
use crate::transfer::raw_row::Column::{self, Regex, ShortUrl, Status, Url};
use crate::transfer::raw_row::FIRST_URL_IS_SHORT;
use crate::transfer::text::TextFile;
use crate::transfer::values::address::{is_host, is_path_or_url, is_url, split_short};
use crate::transfer::{FileFormat, ReadError, ReadOptions};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const SAMPLE_ROWS: usize = 200;
const TITLE_MAX_ROWS: usize = 30;

struct SampleRow {
    line: u64,
    /// The cells up to the last that is not empty. `width` counts all of them.
    cells: Vec<String>,
    width: usize,
}

impl SampleRow {
    fn has_url(&self) -> bool {
        self.cells.iter().any(|cell| is_url(cell))
    }

    /// Returns true if the row may be meant as a link, and so must not be skipped as a title.
    fn may_be_link(&self) -> bool {
        let is_address = |cell: &str| {
            !cell.contains(' ')
                && (cell.starts_with('/') || is_host(cell) || split_short(cell).0.is_some())
        };
        self.cells.iter().any(|cell| cell.contains("://") || is_address(cell))
    }
}

/// The first rows, split by one separator.
struct TableSample {
    separator: u8,
    rows: Vec<SampleRow>,
}

impl TableSample {
    fn new(head: &str, separator: u8) -> Self {
        let mut rows = Vec::new();
        // Errors are ignored: either the separator is wrong, or the real read will report them.
        let _ = delimited::each_row(head.as_bytes(), separator, |row| {
            let cells = row.trimmed().into_iter().map(String::from).collect();
            rows.push(SampleRow { line: row.line, cells, width: row.len() });
            if rows.len() < SAMPLE_ROWS { Ok(()) } else { Err(ReadError::Stopped) }
        });
        Self { separator, rows }
    }

    /// Returns the score and index of the row that is most likely the header.
    fn header(&self, options: &ReadOptions) -> Option<(usize, usize)> {
        // The search ends at the first header that has a link right below it.
        let starts_table = |pair: &[SampleRow]| {
            let score = header_score(pair[0].cells.iter().map(String::as_str), options);
            score > Some(1) && !pair[0].has_url() && pair[1].has_url()
        };
        let end = self.rows.windows(2).take(TITLE_MAX_ROWS).position(starts_table);
        let candidates = self.rows.iter().enumerate().take(end.map_or(TITLE_MAX_ROWS, |at| at + 1));
        let scored = candidates.filter(|(_, row)| !row.has_url()).filter_map(|(index, row)| {
            let score = header_score(row.cells.iter().map(String::as_str), options)?;
            // A lone word such as "Links" above wider rows is a title, not a header.
            let below = self.rows.get(index + 1).map_or(0, |next| next.cells.len());
            let is_title =
                score == 1 && row.cells.len() == 1 && below > 1 && row.cells[0].ends_with('s');
            let follows_links = score == 1 && self.rows[..index].iter().any(SampleRow::has_url);
            (!is_title && !follows_links).then_some((score, index))
        });
        scored.min_by_key(|(score, index)| (usize::MAX - score, *index))
    }

    /// Returns the rows from the first that may be a link.
    fn body(&self) -> &[SampleRow] {
        let title = self.rows.iter().take_while(|row| !row.may_be_link()).count();
        &self.rows[title..]
    }

    fn most_rows(&self, test: impl Fn(&[String]) -> bool) -> bool {
        let rows = self.body().iter().filter(|row| row.may_be_link());
        rows.clone().filter(|row| test(&row.cells)).count() * 2 > rows.count()
    }

    fn table(&self, kind: TableKind) -> TableLayout {
        let first_line = self.body().first().map_or(1, |row| row.line);
        let titles = self.rows.len() - self.body().len();
        let mut warnings: Vec<_> = title_warning(&self.rows[..titles]).into_iter().collect();
        warnings.extend(self.ambiguity_warning(&kind).map(String::from));
        TableLayout { separator: self.separator, first_line, kind, warnings }
    }

    /// Returns a warning if rows of this shape could mean something else.
    fn ambiguity_warning(&self, kind: &TableKind) -> Option<&'static str> {
        let may_be_cut = |cells: &[String]| {
            cells[0].contains(['?', '@', '#'])
                || cells.get(1).is_some_and(|code| code.contains(['.', '/', '=', '&']))
        };
        match kind {
            TableKind::Cloudflare
                if self.most_rows(|cells| cells.len() == 2 && is_url(&cells[0])) =>
            {
                Some(FIRST_URL_IS_SHORT)
            }
            TableKind::Fixed([Column::Url, ..], _)
                if self.separator != b'\t' && self.most_rows(may_be_cut) =>
            {
                Some(
                    "the end of each line is taken as a code; if it is part of the URL, give --format list",
                )
            }
            _ => None,
        }
    }
}

pub fn find(text: &TextFile, head: &str, options: &ReadOptions) -> Result<TableLayout, ReadError> {
    let samples = SEPARATORS.map(|separator| TableSample::new(head, separator));
    let lines = TableSample::new(head, WHOLE_LINE);
    if options.format == Some(FileFormat::List) {
        return Ok(lines.table(TableKind::List));
    }
    let headers = samples.iter().filter_map(|sample| Some((sample, sample.header(options)?)));
    // On equal scores, the separator that gives more columns wins, and then the earlier one.
    let best = headers.rev().max_by_key(|(sample, (score, at))| (*score, sample.rows[*at].width));
    if let Some((sample, (_, index))) =
        best.filter(|_| options.format != Some(FileFormat::Cloudflare))
    {
        return with_header(sample, index, options);
    }
    if lines.body().is_empty() || options.url_column.is_some() || options.code_column.is_some() {
        return Err(no_header());
    }
    let spaced = TableSample::new(head, b' ');
    for sample in samples.iter().chain([&spaced]) {
        if sample.most_rows(|cells| cells.get(1).is_some_and(|cell| is_path_or_url(cell))) {
            return Ok(sample.table(source_first(sample, options)?));
        }
        if sample.most_rows(|cells| cells.len() == 2) && all_pairs(text, sample)? {
            return Ok(
                sample.table(TableKind::Fixed(&[Column::Url, Column::Code], FileDialect::Plain))
            );
        }
    }
    let has_columns = |sample: &TableSample| {
        let width = sample.body().first().map_or(0, |row| row.cells.len());
        width > 2
            && sample.body().len() > 1
            && sample.body().iter().all(|row| row.cells.len() == width)
    };
    if samples.iter().any(has_columns) || options.format == Some(FileFormat::Cloudflare) {
        return Err(no_header());
    }
    // A spreadsheet pads a lone column with separators, which are no part of its URLs.
    let is_padded = |sample: &&TableSample| {
        sample.rows.iter().all(|row| row.width > 1) && sample.most_rows(|cells| cells.len() == 1)
    };
    Ok(samples.iter().find(is_padded).unwrap_or(&lines).table(TableKind::List))
}

fn no_header() -> ReadError {
    ReadError::file(
        "found no header with a URL column: add one such as url,code, name the columns with \
         --url-column and --code-column, or give --format list if each line is one URL",
    )
}

fn with_header(
    sample: &TableSample,
    index: usize,
    options: &ReadOptions,
) -> Result<TableLayout, ReadError> {
    let (row, below) = (&sample.rows[index], &sample.rows[index + 1..]);
    let names: Vec<&str> = row.cells.iter().map(String::as_str).collect();
    let columns =
        ColumnMap::from_names(&names, options).map_err(|cause| ReadError::line(row.line, cause))?;
    // Some programs end every row with a separator, but not the header.
    let is_padded = below.len() > 1 && below.iter().all(|next| next.width == row.width + 1);
    let width = row.width + usize::from(is_padded);
    let mut warnings = columns.warnings.clone();
    warnings.extend(title_warning(&sample.rows[..index]));
    if is_padded && below.iter().all(|next| next.cells.len() <= names.len()) {
        let text = "the rows have one more cell than the header; it is empty, and left out";
        warnings.push(text.into());
    }
    let kind = TableKind::Header(TableHeader { columns, width });
    Ok(TableLayout { separator: sample.separator, first_line: row.line + 1, kind, warnings })
}

fn title_warning(rows: &[SampleRow]) -> Option<String> {
    let is_comment =
        |row: &&SampleRow| row.cells[0].starts_with('#') || row.cells[0].starts_with("sep=");
    let last = rows.iter().rfind(|row| !is_comment(row))?.line;
    Some(format!("the text down to line {last} is taken as a title, and left out"))
}

/// Returns the kind of a headerless table whose second column is the target.
fn source_first(sample: &TableSample, options: &ReadOptions) -> Result<TableKind, ReadError> {
    let has_host = |cells: &[String]| split_short(&cells[0]).0.is_some();
    let is_bullet = |cell: &str| cell.ends_with(['.', ')', ':']) || ["-", "*", "•"].contains(&cell);
    if options.format == Some(FileFormat::Cloudflare) {
        return Ok(TableKind::Cloudflare);
    }
    if sample.most_rows(|cells| is_bullet(&cells[0])) {
        return Err(ReadError::file(
            "the lines start with a bullet, a number or a label: take those out, \
             or add a header such as code,url if they are codes",
        ));
    }
    if !sample.most_rows(|cells| has_host(cells) || is_host(&cells[0])) {
        return Ok(
            match sample.most_rows(|cells| cells.get(2).is_some_and(|it| it == "0" || it == "1")) {
                true => TableKind::Fixed(&[ShortUrl, Url, Regex, Status], FileDialect::WordPress),
                false => TableKind::Fixed(&[ShortUrl, Url, Status], FileDialect::Plain),
            },
        );
    }
    // `menu.pdf` has the shape of a host, so it takes more evidence to choose Cloudflare.
    if sample.body().iter().any(|row| has_host(&row.cells) || row.cells.len() > 3) {
        return Ok(TableKind::Cloudflare);
    }
    Err(ReadError::file(
        "the first column may hold codes or domains: add the header code,url, \
         or give --format cloudflare",
    ))
}

/// Returns true if every row of the whole file is a URL and a code. URLs hold commas too, so one
/// row of another shape makes the file a list of URLs.
fn all_pairs(text: &TextFile, sample: &TableSample) -> Result<bool, ReadError> {
    let first_line = sample.body().first().map_or(1, |row| row.line);
    let result = delimited::each_row(text.reader(), sample.separator, |row| {
        let is_pair = row.filled_len() == 2 && is_url(row.trimmed()[0]);
        // No URL holds a tab, so between tabs a row of another shape is just a bad row.
        if is_pair || row.is_comment() || row.line < first_line || sample.separator == b'\t' {
            Ok(())
        } else {
            Err(ReadError::Stopped)
        }
    });
    match result {
        Err(ReadError::Stopped) => Ok(false),
        other => other.map(|()| true),
    }
}
