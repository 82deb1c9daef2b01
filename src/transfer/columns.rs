//! Which column, or JSON key, holds what. Names match whatever their case, spacing and order.

use super::error::quoted;
use super::record::{Column, FileDialect, RawRow};
use super::{ReadOptions, values};

/// Names in the form that [`simplify`] gives. Where a file has two of a list, the earlier wins.
#[rustfmt::skip]
const NAMES: &[(Column, &str)] = &[
    (Column::Url, "longurl longlink target targeturl destination destinationurl destinationlink dest \
                  originalurl originallink originurl fullurl redirecturl redirectto newurl tourl to"),
    (Column::Code, "shortcode alias customalias slug keyword backhalf slashtag shortid code"),
    (Column::Short, "shorturl shortlink shortenedurl shortenedlink bitlink short source sourceurl \
                    sourcepath oldurl oldpath fromurl from path"),
    (Column::Extra, "customlink customlinks custombitlink custombitlinks"),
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
    (Column::Active, "active enabled isactive"),
    (Column::Blocked, "blocked banned"),
    (Column::ForwardQuery, "forwardquery preservequerystring"),
    (Column::ForwardPath, "forwardpath"),
    (Column::IgnoreCase, "ignorecase"),
    (Column::Regex, "regex isregex"),
    (Column::Password, "password"),
    (Column::HasPassword, "haspassword"),
    (Column::PasswordHash, "passwordhash"),
    (Column::Owner, "owner"),
    (Column::KeyId, "keyid"),
];

/// The target if nothing else is, and otherwise the short URL.
const EITHER_END: &[&str] = &["url", "link", "urls", "links", "href"];
/// The code, unless a column has a clearer name.
const LAST_RESORT_CODES: &[&str] = &["address", "key", "hash"];

/// Lower-case letters and digits alone, without a remark in brackets.
pub(super) fn simplify(name: &str) -> String {
    letters(name.split(['(', '[']).next().unwrap_or(name))
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn lookup(name: &str) -> Option<(Column, usize)> {
    NAMES.iter().find_map(|(field, names)| {
        Some((*field, names.split_whitespace().position(|known| known == name)?))
    })
}

/// How many of these names are known, if one of them can be the target's.
pub(super) fn header_score<'a>(
    names: impl Iterator<Item = &'a str>,
    options: &ReadOptions,
) -> Option<usize> {
    let (mut score, mut has_target) = (0, false);
    for name in names {
        let simple = simplify(name);
        let field = lookup(&simple).map(|found| found.0);
        let is_target = options.url_column.as_deref().is_some_and(|chosen| same_name(chosen, name))
            || field == Some(Column::Url)
            || EITHER_END.contains(&&*simple);
        has_target |= is_target;
        score += usize::from(is_target || field.is_some());
    }
    has_target.then_some(score)
}

fn same_name(chosen: &str, name: &str) -> bool {
    chosen == name || (!simplify(chosen).is_empty() && simplify(chosen) == simplify(name))
}

#[derive(Clone, Debug)]
pub(super) struct ColumnMap {
    fields: Vec<Option<Column>>,
    pub dialect: FileDialect,
    /// What the user should know about how the names were taken.
    pub warnings: Vec<String>,
}

impl ColumnMap {
    pub fn named(names: &[&str], options: &ReadOptions) -> Result<Self, String> {
        let simple: Vec<String> = names.iter().map(|name| simplify(name)).collect();
        let mut matching =
            ColumnMatcher { names, simple: &simple, fields: vec![None; names.len()] };
        matching.choose(options.url_column.as_deref(), Column::Url, "--url-column")?;
        matching.choose(options.code_column.as_deref(), Column::Code, "--code-column")?;
        for (field, _) in NAMES {
            if !(*field == Column::Short && options.code_column.is_some()) {
                matching.claim_known(*field)?;
            }
        }
        matching.claim_vague(options)?;
        let dialect = dialect(&simple);
        Ok(Self { warnings: matching.warnings(dialect, options), fields: matching.fields, dialect })
    }

    /// `in_spreadsheet` is false for JSON, where no apostrophe guards a formula.
    pub fn record<'a>(
        &self,
        line: u64,
        cells: impl Iterator<Item = &'a str>,
        in_spreadsheet: bool,
    ) -> RawRow<'a> {
        let mut record = RawRow::new(line, self.dialect);
        for (field, cell) in self.fields.iter().zip(cells) {
            let Some(field) = field else { continue };
            let cell = match (self.dialect, in_spreadsheet) {
                (FileDialect::Own, true) => crate::wire::spreadsheet::unguard(cell),
                (FileDialect::Own, false) => cell,
                (FileDialect::Dub, true) => crate::wire::spreadsheet::unguard(values::trim(cell)),
                _ => values::trim(cell),
            };
            record.set(*field, cell);
        }
        record
    }
}

fn dialect(simple: &[String]) -> FileDialect {
    let has_all = |names: &[&str]| names.iter().all(|name| simple.iter().any(|own| own == name));
    if has_all(&["code", "url", "redirectstatus", "forwardpath", "keyid"]) {
        FileDialect::Own
    } else if has_all(&["shortcode", "shorturl", "longurl"]) {
        FileDialect::Shlink
    } else if has_all(&["source", "target", "hits"]) && !has_all(&["regex"]) {
        FileDialect::Yourls
    } else if has_all(&["shortlink", "destinationurl"]) || has_all(&["shortlink", "url"]) {
        FileDialect::Dub
    } else {
        FileDialect::Plain
    }
}

struct ColumnMatcher<'a> {
    names: &'a [&'a str],
    simple: &'a [String],
    fields: Vec<Option<Column>>,
}

impl ColumnMatcher<'_> {
    fn has(&self, field: Column) -> bool {
        self.fields.contains(&Some(field))
    }

    fn column(&self, field: Column) -> Option<usize> {
        self.fields.iter().position(|taken| *taken == Some(field))
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|index| self.fields[*index].is_none())
    }

    fn choose(&mut self, chosen: Option<&str>, field: Column, flag: &str) -> Result<(), String> {
        let Some(chosen) = chosen else { return Ok(()) };
        // A remark in brackets may be all that tells two columns apart.
        let alike = || self.free().filter(|index| same_name(chosen, self.names[*index]));
        let exact = alike().find(|index| letters(chosen) == letters(self.names[*index]));
        let index = exact.or_else(|| alike().next());
        let index =
            index.ok_or_else(|| format!("{flag}: no column is named {}", quoted(chosen)))?;
        self.fields[index] = Some(field);
        Ok(())
    }

    fn claim_known(&mut self, field: Column) -> Result<(), String> {
        if self.has(field) {
            return Ok(());
        }
        let rank = |index: usize| lookup(&self.simple[index]).filter(|found| found.0 == field);
        let mut found: Vec<_> =
            self.free().filter_map(|index| Some((rank(index)?.1, index))).collect();
        found.sort_unstable();
        if let [(first_rank, first), (second_rank, second), ..] = found[..] {
            let both = format!("{} and {}", quoted(self.names[first]), quoted(self.names[second]));
            match field {
                Column::Url => return Err(undecided(&both, "target", "--url-column")),
                Column::Code => return Err(undecided(&both, "code", "--code-column")),
                _ if first_rank == second_rank => {
                    return Err(format!("columns {both} are alike; rename the one to leave out"));
                }
                _ => {}
            }
        }
        if let Some((_, index)) = found.first() {
            self.fields[*index] = Some(field);
        }
        Ok(())
    }

    fn claim_vague(&mut self, options: &ReadOptions) -> Result<(), String> {
        if !self.has(Column::Url) {
            self.claim_first(EITHER_END, Column::Url);
            if let Some(first) = self.column(Column::Url)
                && let Some(twin) = self.free().find(|i| self.simple[*i] == self.simple[first])
            {
                let both =
                    format!("{} and {}", quoted(self.names[first]), quoted(self.names[twin]));
                return Err(undecided(&both, "target", "--url-column"));
            }
        }
        if !self.has(Column::Url) {
            return Err("no URL under a known name; give its name with --url-column".into());
        }
        if !self.has(Column::Short) && !self.has(Column::Code) && options.code_column.is_none() {
            self.claim_first(EITHER_END, Column::Short);
        }
        if !self.has(Column::Short) && !self.has(Column::Code) {
            self.claim_first(LAST_RESORT_CODES, Column::Code);
        }
        Ok(())
    }

    fn claim_first(&mut self, names: &[&str], field: Column) {
        let find = |name: &&str| self.free().find(|index| self.simple[*index] == *name);
        if let Some(index) = names.iter().find_map(find) {
            self.fields[index] = Some(field);
        }
    }

    /// Beside a plain `url`, `source` may be a campaign's and `address` a street's.
    fn doubt(&self, options: &ReadOptions) -> Option<String> {
        let url = self.column(Column::Url).filter(|_| options.code_column.is_none())?;
        let code = self.column(Column::Code).or(self.column(Column::Short))?;
        let is_vague = |index: usize| EITHER_END.contains(&&*self.simple[index]);
        let may_be_other = is_vague(code) || matches!(&*self.simple[code], "source" | "address");
        let (url_name, code_name) = (quoted(self.names[url]), quoted(self.names[code]));
        (is_vague(url) && may_be_other).then(|| {
            format!(
                "{url_name} is taken as the target and {code_name} as the code; if not, rename them"
            )
        })
    }

    fn warnings(&self, dialect: FileDialect, options: &ReadOptions) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.doubt(options));
        let unread = self.free().map(|index| self.names[index]).filter(|name| !name.is_empty());
        let unread = unread.map(quoted).collect::<Vec<_>>().join(", ");
        if !unread.is_empty() && dialect != FileDialect::Own {
            let has_codes = self.has(Column::Code) || self.has(Column::Short);
            let advice = if has_codes { "" } else { "; if one holds codes, use --code-column" };
            warnings.push(format!("columns left out: {unread}{advice}"));
        }
        if dialect == FileDialect::Shlink && !self.has(Column::ExpiresAt) {
            let text =
                "Shlink's CSV has no expiry or visit limit, so links that had ended come back";
            warnings.push(text.into());
        }
        warnings
    }
}

fn undecided(both: &str, what: &str, flag: &str) -> String {
    format!("columns {both} could each be the {what}; choose one with {flag}")
}
