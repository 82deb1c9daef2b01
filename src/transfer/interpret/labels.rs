//! What lets a later run find a row's link again, and make it equal to the row.

use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::fields::is_status_word;
use crate::link::fields::{LinkInput, Patch};
use crate::transfer::ReadOptions;
use crate::transfer::columns::normalize_name;
use crate::transfer::raw_row::{Column, Columns, RawRow};
use crate::transfer::values;

/// How many rows so far have been equal in all cells, by their hash.
#[derive(Default)]
pub struct Occurrences(FxHashMap<[u8; 12], u32>);

impl Occurrences {
    /// Returns the key of a row without a code. It is stored, so its calculation must never change.
    ///
    /// With `--distinct` it stands for all of the row's cells and the run's tags, in any order of
    /// rows and columns. Otherwise it stands for the row's target in its synced list.
    pub fn import_key(
        &mut self,
        row: &RawRow<'_>,
        link: &LinkInput,
        options: &ReadOptions,
    ) -> String {
        let mut parts = vec![["url".into(), link.url.value().cloned().unwrap_or_default()]];
        parts.extend(options.sync.iter().map(|name| ["--name".into(), name.clone()]));
        if options.distinct {
            let cells = row
                .named_cells
                .iter()
                .map(|(name, cell)| [normalize_name(name), values::trim(cell).into()]);
            parts.extend(cells.filter(|[_, cell]| !values::is_null(cell)));
            parts.extend(options.tags.iter().map(|tag| ["--tag".into(), tag.clone()]));
            parts.extend(
                options.code_length.map(|length| ["--code-length".into(), length.to_string()]),
            );
        }
        parts.sort_unstable();
        let mut digest = Sha256::new();
        for part in parts.iter().flatten() {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        let hash = *digest.finalize().first_chunk().expect("the digest has 32 bytes");
        if !options.distinct {
            return hex::encode(hash);
        }
        let count = self.0.entry(hash).and_modify(|count| *count += 1).or_insert(1);
        format!("{}-{count}", hex::encode(hash))
    }
}

/// Makes a link a part of a synced list. Each field that the file has `columns` for, and that the row
/// leaves empty, is reset. The others stay as the link has them, and so does a block.
pub fn make_whole(link: &mut LinkInput, name: &str, row: &RawRow<'_>, columns: Columns) {
    fn reset<T>(field: &mut Patch<T>, is_expressed: bool) {
        if is_expressed && field.is_absent() {
            *field = Patch::Null;
        }
    }
    let has = |any: &[Column]| any.iter().any(|column| columns.has(*column));
    let has_number = has(&[Column::Permanent])
        || (has(&[Column::Status]) && !is_status_word(row.get(Column::Status)));
    let has_password = !link.password.is_absent() || !link.password_hash.is_absent();
    let is_concealed = [Column::HasPassword, Column::Password, Column::PasswordHash]
        .map(|it| values::is_set(row.get(it)));
    // Every field is named, so that a new one does not compile until it is decided here.
    let LinkInput {
        url,
        rules,
        title,
        tags,
        starts_at,
        expires_at,
        max_clicks,
        active,
        redirect_status,
        forward_query,
        query_merge,
        forward_path,
        exact_path,
        ignore_case,
        password,
        sync,
        owner,
        trashed_at,
        blocked: _,
        ban_target: _,
        key_id: _,
        created_at: _,
        updated_at: _,
        import_key: _,
        alias: _,
        domain: _,
        match_query: _,
        code_length: _,
        if_exists: _,
        ttl_days: _,
        ttl_seconds: _,
        password_hash: _,
        clicks: _,
    } = link;
    reset(url, true);
    reset(rules, has(&[Column::Rules, Column::IosUrl, Column::AndroidUrl, Column::CountryUrls]));
    reset(title, has(&[Column::Title]));
    reset(tags, has(&[Column::Tags]));
    reset(starts_at, has(&[Column::StartsAt]));
    reset(expires_at, has(&[Column::ExpiresAt]));
    reset(max_clicks, has(&[Column::MaxClicks]));
    reset(active, has(&[Column::Active, Column::Disabled, Column::Secret]));
    reset(redirect_status, has_number);
    reset(forward_query, has(&[Column::ForwardQuery]));
    reset(query_merge, has(&[Column::QueryMerge]));
    reset(forward_path, has(&[Column::ForwardPath]));
    reset(exact_path, has(&[Column::ExactPath]));
    reset(ignore_case, has(&[Column::IgnoreCase, Column::CaseSensitive]));
    reset(
        password,
        has(&[Column::Password, Column::PasswordHash])
            && !has_password
            && !is_concealed.contains(&true),
    );
    (*sync, *owner, *trashed_at) = (Patch::Set(name.into()), None, Patch::Absent);
}
