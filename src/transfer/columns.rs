//! Which column, or JSON key, holds what. Names match whatever their case, spacing and order.

use super::dialect::FileDialect;
use super::error::quoted;
use super::raw_row::{Column, RawRow};
use super::{ReadOptions, values};
use crate::wire::spreadsheet::unguard;

/// The known names, normalized. If a file has two names from one list, the earlier in the list wins.
#[rustfmt::skip]
const NAMES: &[(Column, &str)] = &[
    (Column::Url, "longurl longlink target targeturl destination destinationurl destinationlink dest \
                  originalurl originallink originurl fullurl redirecturl redirectto newurl tourl to"),
    (Column::Code, "shortcode alias customalias slug keyword backhalf slashtag shortid code"),
    (Column::ShortUrl, "shorturl shortlink shortenedurl shortenedlink bitlink short source sourceurl \
                    sourcepath oldurl oldpath fromurl from path"),
    (Column::OtherShortUrls, "customlink customlinks custombitlink custombitlinks"),
    (Column::Domain, "domain shortdomain domainname"),
    (Column::Title, "title linktitle description notes note name comment comments"),
    (Column::Tags, "tags tag labels"),
    (Column::Clicks, "clicks totalclicks clickcount visits visitcount visitscount visitssummarytotal \
                     totalvisits hits engagements totalengagements views"),
    (Column::MaxClicks, "maxclicks maxvisits metamaxvisits clicklimit visitlimit"),
    (Column::CreatedAt, "createdat datecreated created createddate creationdate createdon timestamp date"),
    (Column::UpdatedAt, "updatedat dateupdated updated modified lastmodified"),
    (Column::StartsAt, "startsat validsince metavalidsince validfrom startdate"),
    (Column::ExpiresAt, "expiresat expireat expirein expires expiry expirytime expirydate expiration \
                        expirationdate validuntil metavaliduntil"),
    (Column::Status, "redirectstatus statuscode httpstatus httpcode redirectcode redirecttype status"),
    (Column::Permanent, "permanent ispermanent"),
    (Column::Active, "active enabled isactive isenabled"),
    (Column::Disabled, "isdisabled disabled disabledat inactive isdeleted deleted deletedat paused"),
    (Column::Secret, "secretkey secret private isprivate"),
    (Column::Blocked, "blocked banned isblocked isbanned"),
    (Column::ForwardQuery, "forwardquery preservequerystring"),
    (Column::ForwardPath, "forwardpath"),
    (Column::QueryMerge, "querymerge"),
    (Column::ExactPath, "exactpath"),
    (Column::BanTarget, "bantarget"),
    (Column::IgnoreCase, "ignorecase caseinsensitive"),
    (Column::CaseSensitive, "casesensitive"),
    (Column::Regex, "regex isregex"),
    (Column::Subpaths, "subpathmatching"),
    (Column::KeepsPathSuffix, "preservepathsuffix"),
    (Column::Subdomains, "includesubdomains"),
    (Column::Rules, "rules"),
    (Column::IosUrl, "ios iosurl"),
    (Column::AndroidUrl, "android androidurl"),
    (Column::CountryUrls, "geo"),
    (Column::TrashedAt, "trashedat"),
    (Column::Sync, "sync"),
    (Column::ImportKey, "importkey"),
    (Column::Password, "password"),
    (Column::HasPassword, "haspassword"),
    (Column::PasswordHash, "passwordhash"),
    (Column::Owner, "owner"),
    (Column::KeyId, "keyid"),
];

/// Names of columns that decide what a visitor gets, in ways that no link can. A row with a value in
/// one is bad.
const UNKEPT_NAMES: &[&str] =
    &["has", "missing", "conditions", "hasredirectrules", "testvariants", "expiredurl", "rewrite"];
/// Columns that only our own export has. In another table, such a name may mean anything.
const OWN_COLUMNS: [Column; 3] = [Column::TrashedAt, Column::Sync, Column::ImportKey];
/// Columns that count only in the product that has them.
const DUB_COLUMNS: [Column; 3] = [Column::IosUrl, Column::AndroidUrl, Column::CountryUrls];

/// Names that mean the target if no other column does, and otherwise the short URL.
const VAGUE_URL_NAMES: &[&str] = &["url", "link", "urls", "links", "href"];
/// Names that mean the code if no other column does.
const VAGUE_CODE_NAMES: &[&str] = &["address", "key", "hash"];

/// Returns a name's letters and digits in lower case, without any remark in brackets.
pub(super) fn normalize_name(name: &str) -> String {
    alphanumeric(name.split(['(', '[']).next().unwrap_or(name))
}

fn alphanumeric(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Returns the column that a normalized name means, and the name's position in its list.
fn lookup(name: &str) -> Option<(Column, usize)> {
    NAMES.iter().find_map(|(column, names)| {
        Some((*column, names.split_whitespace().position(|known| known == name)?))
    })
}

/// Returns how many of these names are known, or `None` if none of them can be the target's.
pub(super) fn header_score<'a>(
    names: impl Iterator<Item = &'a str>,
    options: &ReadOptions,
) -> Option<usize> {
    let (mut score, mut has_target) = (0, false);
    for name in names {
        let normalized = normalize_name(name);
        let column = lookup(&normalized).map(|found| found.0);
        let is_target = options.url_column.as_deref().is_some_and(|chosen| same_name(chosen, name))
            || column == Some(Column::Url)
            || VAGUE_URL_NAMES.contains(&&*normalized);
        has_target |= is_target;
        score += usize::from(is_target || column.is_some());
    }
    has_target.then_some(score)
}

fn same_name(chosen: &str, name: &str) -> bool {
    chosen == name
        || (!normalize_name(chosen).is_empty() && normalize_name(chosen) == normalize_name(name))
}

#[derive(Clone, Debug)]
pub(super) struct ColumnMap {
    meanings: Vec<Option<Column>>,
    pub names: Vec<String>,
    keeps_cells: bool,
    pub dialect: FileDialect,
    /// Names that were left out, or that may have been misunderstood.
    pub warnings: Vec<String>,
}

impl ColumnMap {
    pub fn from_names(names: &[&str], options: &ReadOptions) -> Result<Self, String> {
        let normalized: Vec<String> = names.iter().map(|name| normalize_name(name)).collect();
        let mut matcher =
            ColumnMatcher { names, normalized: &normalized, meanings: vec![None; names.len()] };
        matcher.assign_chosen(options.url_column.as_deref(), Column::Url, "--url-column")?;
        matcher.assign_chosen(options.code_column.as_deref(), Column::Code, "--code-column")?;
        let dialect = FileDialect::of_columns(&normalized);
        for (column, _) in NAMES {
            let is_left_out = (*column == Column::ShortUrl && options.code_column.is_some())
                || (OWN_COLUMNS.contains(column) && dialect != FileDialect::Shorthop)
                || (DUB_COLUMNS.contains(column) && dialect != FileDialect::Dub);
            if !is_left_out {
                matcher.assign_known(*column)?;
            }
        }
        matcher.assign_vague(options)?;
        for (meaning, name) in matcher.meanings.iter_mut().zip(&normalized) {
            *meaning = meaning.or(UNKEPT_NAMES.contains(&&**name).then_some(Column::Unkept));
        }
        Ok(Self {
            warnings: matcher.warnings(dialect, options),
            meanings: matcher.meanings,
            names: names.iter().map(ToString::to_string).collect(),
            keeps_cells: options.keeps_cells || options.distinct,
            dialect,
        })
    }

    /// Sorts a row's cells by meaning. Only in CSV can a leading apostrophe be a formula guard.
    pub fn raw_row<'a>(
        &'a self,
        line: u64,
        cells: impl Iterator<Item = &'a str>,
        is_csv: bool,
    ) -> RawRow<'a> {
        let mut raw_row = RawRow::new(line, self.dialect);
        for ((column, name), cell) in self.meanings.iter().zip(&self.names).zip(cells) {
            raw_row.named_cells.extend(self.keeps_cells.then_some((name.as_str(), cell)));
            let Some(column) = column else { continue };
            if *column == Column::Unkept {
                if values::is_set(values::trim(cell)) {
                    raw_row.set(Column::Unkept, name);
                }
                continue;
            }
            let cell = match (self.dialect, is_csv) {
                (FileDialect::Shorthop, true) => unguard(cell),
                (FileDialect::Shorthop, false) => cell,
                (FileDialect::Dub, true) => unguard(values::trim(cell)),
                _ => values::trim(cell),
            };
            raw_row.set(*column, cell);
        }
        raw_row
    }
}

struct ColumnMatcher<'a> {
    names: &'a [&'a str],
    normalized: &'a [String],
    meanings: Vec<Option<Column>>,
}

impl ColumnMatcher<'_> {
    fn has(&self, column: Column) -> bool {
        self.meanings.contains(&Some(column))
    }

    fn column(&self, column: Column) -> Option<usize> {
        self.meanings.iter().position(|taken| *taken == Some(column))
    }

    fn unassigned(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|index| self.meanings[*index].is_none())
    }

    /// Assigns the column that the user named with `flag`.
    fn assign_chosen(
        &mut self,
        chosen: Option<&str>,
        column: Column,
        flag: &str,
    ) -> Result<(), String> {
        let Some(chosen) = chosen else { return Ok(()) };
        // A remark in brackets may be all that tells two columns apart.
        let alike = || self.unassigned().filter(|index| same_name(chosen, self.names[*index]));
        let exact = alike().find(|index| alphanumeric(chosen) == alphanumeric(self.names[*index]));
        let index = exact.or_else(|| alike().next());
        let index =
            index.ok_or_else(|| format!("{flag}: no column is named {}", quoted(chosen)))?;
        self.meanings[index] = Some(column);
        Ok(())
    }

    fn assign_known(&mut self, column: Column) -> Result<(), String> {
        if self.has(column) {
            return Ok(());
        }
        let rank = |index: usize| lookup(&self.normalized[index]).filter(|found| found.0 == column);
        let mut found: Vec<_> =
            self.unassigned().filter_map(|index| Some((rank(index)?.1, index))).collect();
        found.sort_unstable();
        if let [(first_rank, first), (second_rank, second), ..] = found[..] {
            let both = format!("{} and {}", quoted(self.names[first]), quoted(self.names[second]));
            match column {
                Column::Url => return Err(ambiguity_error(&both, "target", "--url-column")),
                Column::Code => return Err(ambiguity_error(&both, "code", "--code-column")),
                _ if first_rank == second_rank => {
                    return Err(format!("columns {both} are alike; rename the one to leave out"));
                }
                _ => {}
            }
        }
        if let Some((_, index)) = found.first() {
            self.meanings[*index] = Some(column);
        }
        Ok(())
    }

    fn assign_vague(&mut self, options: &ReadOptions) -> Result<(), String> {
        if !self.has(Column::Url) {
            self.assign_first(VAGUE_URL_NAMES, Column::Url);
            let unknown = "no URL under a known name; give its name with --url-column";
            let first = self.column(Column::Url).ok_or(unknown)?;
            let is_alike = |index: &usize| self.normalized[*index] == self.normalized[first];
            if let Some(second) = self.unassigned().find(is_alike) {
                let [first, second] = [first, second].map(|index| quoted(self.names[index]));
                let both = format!("{first} and {second}");
                return Err(ambiguity_error(&both, "target", "--url-column"));
            }
        }
        if !self.has(Column::ShortUrl) && !self.has(Column::Code) && options.code_column.is_none() {
            self.assign_first(VAGUE_URL_NAMES, Column::ShortUrl);
        }
        if !self.has(Column::ShortUrl) && !self.has(Column::Code) {
            self.assign_first(VAGUE_CODE_NAMES, Column::Code);
        }
        Ok(())
    }

    fn assign_first(&mut self, names: &[&str], column: Column) {
        let find = |name: &&str| self.unassigned().find(|index| self.normalized[*index] == *name);
        if let Some(index) = names.iter().find_map(find) {
            self.meanings[index] = Some(column);
        }
    }

    /// Warns of a doubtful code column: next to `url`, `source` may be a campaign's source.
    fn ambiguity_warning(&self, options: &ReadOptions) -> Option<String> {
        let url = self.column(Column::Url).filter(|_| options.code_column.is_none())?;
        let code = self.column(Column::Code).or(self.column(Column::ShortUrl))?;
        let is_vague = |index: usize| VAGUE_URL_NAMES.contains(&&*self.normalized[index]);
        let may_be_other =
            is_vague(code) || matches!(&*self.normalized[code], "source" | "address");
        let (url_name, code_name) = (quoted(self.names[url]), quoted(self.names[code]));
        (is_vague(url) && may_be_other).then(|| {
            format!(
                "{url_name} is taken as the target and {code_name} as the code; if not, rename them"
            )
        })
    }

    fn warnings(&self, dialect: FileDialect, options: &ReadOptions) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.ambiguity_warning(options));
        let unread =
            self.unassigned().map(|index| self.names[index]).filter(|name| !name.is_empty());
        let unread = unread.map(quoted).collect::<Vec<_>>().join(", ");
        if !unread.is_empty() && dialect != FileDialect::Shorthop {
            let has_codes = self.has(Column::Code) || self.has(Column::ShortUrl);
            let advice = if has_codes { "" } else { "; if one holds codes, use --code-column" };
            warnings.push(format!("columns left out: {unread}{advice}"));
        }
        if dialect == FileDialect::Shlink && !self.has(Column::ExpiresAt) {
            let text =
                "Shlink's CSV has no expiry or visit limit, so links that had ended come back";
            warnings.push(text.into());
        }
        if dialect == FileDialect::Yourls && options.status.is_none() {
            warnings.push(
                "YOURLS redirects with 301, but these links get 302; give --status 301".into(),
            );
        }
        warnings
    }
}

fn ambiguity_error(both: &str, what: &str, flag: &str) -> String {
    format!("columns {both} could each be the {what}; choose one with {flag}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::fields::StoredFields;

    #[test]
    fn every_exported_field_has_a_column() {
        let names = [&["code"], StoredFields::NAMES].concat();
        let columns = ColumnMap::from_names(&names, &ReadOptions::default()).unwrap();
        assert!(!columns.meanings.contains(&None), "{columns:?}");
    }
}
