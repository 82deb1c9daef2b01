//! Checks a workbook's zip file against the limits. calamine has none of its own, and keeps the
//! shared strings and styles in memory, so it is shown only parts that have passed this check.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use quick_xml::events::Event;
use zip::{ZipArchive, ZipWriter};

use crate::transfer::ReadError;
use crate::transfer::error::quoted;
use crate::transfer::limits::{
    CELL_MAX_BYTES, DEFINITIONS_MAX, DEFINITIONS_MAX_BYTES, DEPTH_MAX, FORMAT_MAX_BYTES,
    HELD_MAX_BYTES, RELATIONSHIP_MAX_BYTES, SHARED_STRINGS_MAX, SHARED_STRINGS_MAX_BYTES,
    SHEETS_MAX, ZIP_DIRECTORY_MAX_BYTES, size,
};
use crate::transfer::temp_copy::in_tmpdir;

pub const ADVICE: &str = "save the sheet as CSV";

pub fn unreadable(cause: impl Display) -> ReadError {
    let cause: String = cause.to_string().chars().take(200).collect();
    ReadError::file(format!("not a readable .xlsx workbook ({cause}); save it as .xlsx or CSV"))
}

fn past_limit(what: String) -> ReadError {
    ReadError::file(format!("the workbook has {what}; {ADVICE}"))
}

/// A file that fails once `left_bytes` have been read from it.
pub struct MeteredFile<'a> {
    pub file: BufReader<File>,
    pub left_bytes: &'a Cell<u64>,
}

impl Read for MeteredFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let left = self.left_bytes.get().checked_sub(count as u64);
        self.left_bytes.set(left.unwrap_or(0));
        left.map(|_| count).ok_or_else(|| io::Error::other("it lists too many parts or sheets"))
    }
}

impl Seek for MeteredFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }
}

/// Returns a zip file of the parts that reading cells needs, if they are within the limits.
pub fn checked_copy(file: File, unpacked_max_bytes: u64) -> Result<File, ReadError> {
    let file_bytes = file.metadata()?.len();
    check_zip64_counts(&file, file_bytes)?;
    let left_bytes = &Cell::new(ZIP_DIRECTORY_MAX_BYTES);
    let file = MeteredFile { file: BufReader::new(file), left_bytes };
    let mut archive = ZipArchive::new(file).map_err(|error| match left_bytes.get() {
        0 => directory_too_large(),
        _ => unreadable(error),
    })?;
    // Each part is read twice. Only parts that overlap can need more.
    left_bytes.set(file_bytes.saturating_mul(2) + ZIP_DIRECTORY_MAX_BYTES);
    let mut copy = ZipWriter::new(tempfile::tempfile().map_err(in_tmpdir)?);
    let mut totals = Totals { unpacked_max_bytes, ..Totals::default() };
    let names = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned());
    let needed: Vec<_> = names.enumerate().filter(|(_, name)| is_needed(name)).collect();
    for (index, name) in needed {
        let part = archive.by_index(index).map_err(unreadable)?;
        // The stated size gives a quick answer, but may be false.
        totals.check_unpacked(part.size())?;
        totals.add_part(&name, part)?;
        let part = archive.by_index_raw(index).map_err(unreadable)?;
        copy.raw_copy_file(part).map_err(|error| in_tmpdir(error.into()))?;
    }
    Ok(copy.finish().map_err(|error| in_tmpdir(error.into()))?)
}

fn directory_too_large() -> ReadError {
    past_limit(format!("a zip directory larger than {}", size(ZIP_DIRECTORY_MAX_BYTES)))
}

/// Checks the number of parts that each zip64 end record states, because the zip reader allocates
/// for that many before it reads any. An ordinary end record can state no more than 65,535.
fn check_zip64_counts(file: &File, file_bytes: u64) -> Result<(), ReadError> {
    /// More than the end records and the longest comment.
    const TAIL_BYTES: u64 = 66 * 1024;
    const RECORD_BYTES: usize = 56;
    const LOCATOR_BYTES: usize = 20;
    const ENTRY_MIN_BYTES: u64 = 46;
    let start = file_bytes.saturating_sub(TAIL_BYTES);
    let mut tail = vec![0; (file_bytes - start) as usize];
    file.read_exact_at(&mut tail, start)?;
    let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| tail[at + byte]));
    let locators = memchr::memmem::find_iter(&tail, b"PK\x05\x06")
        .filter_map(|end| end.checked_sub(LOCATOR_BYTES))
        .filter(|locator| tail[*locator..].starts_with(b"PK\x06\x07"));
    for locator in locators {
        // The reader would search for a record that is anywhere else.
        let record = (locator.checked_sub(RECORD_BYTES))
            .filter(|record| number(locator + 8) == start + *record as u64)
            .ok_or_else(|| unreadable("its zip64 end record is misplaced"))?;
        if number(record + 24).max(number(record + 32)) > ZIP_DIRECTORY_MAX_BYTES / ENTRY_MIN_BYTES
        {
            return Err(directory_too_large());
        }
    }
    Ok(())
}

/// Leaves out pictures, pivot caches, a sheet's hyperlinks and the like, which may be of any size.
fn is_needed(name: &str) -> bool {
    let name = name.to_lowercase().replace('\\', "/");
    let words = ["book", "sheet", "sharedstrings", "styles"];
    match name.rsplit_once('.') {
        Some((_, "rels")) => name == "_rels/.rels" || name.contains("book"),
        Some((_, "xml")) => words.iter().any(|word| name.contains(word)),
        _ => false,
    }
}

/// An element that calamine holds whole. Its name alone counts, as any part can be given any role.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Cell,
    SharedString,
    Format,
    Relationship,
    Sheet,
    OtherDefinition,
}

impl Held {
    fn of(element: &str) -> Option<Self> {
        Some(match element {
            "c" => Self::Cell,
            "si" => Self::SharedString,
            "numFmt" | "font" => Self::Format,
            "Relationship" => Self::Relationship,
            "sheet" => Self::Sheet,
            "xf" | "fill" | "border" | "definedName" => Self::OtherDefinition,
            _ => return None,
        })
    }

    /// Returns what a message calls the element, and the most XML that it may have.
    fn limit(self) -> (&'static str, u64) {
        match self {
            Self::Cell | Self::SharedString => ("a cell", CELL_MAX_BYTES),
            Self::Format => ("a number format or font", FORMAT_MAX_BYTES),
            Self::Relationship => ("a reference to a part", RELATIONSHIP_MAX_BYTES),
            Self::Sheet | Self::OtherDefinition => ("a style or name", CELL_MAX_BYTES),
        }
    }
}

struct OpenElement {
    kind: Held,
    depth: usize,
    start: u64,
    text_bytes: u64,
    /// How many `t` elements its text is joined from.
    runs: u64,
}

#[derive(Default)]
struct Totals {
    unpacked_max_bytes: u64,
    unpacked_bytes: u64,
    strings: usize,
    string_bytes: u64,
    definitions: usize,
    definition_bytes: u64,
    longest_format_bytes: u64,
    sheets: usize,
}

impl Totals {
    fn add_part(&mut self, name: &str, part: impl Read) -> Result<(), ReadError> {
        let input = BufReader::with_capacity(64 * 1024, part).take(0);
        let mut xml = quick_xml::Reader::from_reader(input);
        xml.config_mut().expand_empty_elements = true;
        let (mut buffer, mut depth, mut end) = (Vec::new(), 0, 0);
        let mut open: Vec<OpenElement> = Vec::new();
        let too_long = |(what, most)| past_limit(format!("{what} longer than {}", size(most)));
        loop {
            buffer.clear();
            xml.get_mut().set_limit(CELL_MAX_BYTES);
            let event = xml.read_event_into(&mut buffer);
            let (start, left) = (end, xml.get_ref().limit());
            end += CELL_MAX_BYTES - left;
            if let Some(long) = open.iter().find(|it| end - it.start > it.kind.limit().1) {
                return Err(too_long(long.kind.limit()));
            }
            if left == 0 {
                return Err(too_long(("a tag or text", CELL_MAX_BYTES)));
            }
            self.check_unpacked(end)?;
            match event.map_err(|error| unreadable(format!("{}: {error}", quoted(name))))? {
                Event::Start(_) if depth == DEPTH_MAX => {
                    return Err(past_limit(format!("XML nested more than {DEPTH_MAX} deep")));
                }
                Event::Start(tag) => {
                    depth += 1;
                    let name = tag.local_name();
                    if let Some(kind) = Held::of(name.as_ref()) {
                        open.push(OpenElement { kind, depth, start, text_bytes: 0, runs: 0 });
                    } else if name.as_ref() == "t" {
                        open.iter_mut().for_each(|element| element.runs += 1);
                    }
                }
                Event::End(_) => {
                    if let Some(element) = open.pop_if(|element| element.depth == depth) {
                        self.add_element(&element, end)?;
                    }
                    depth -= 1;
                }
                Event::Eof => break,
                _ => open.iter_mut().for_each(|element| element.text_bytes += end - start),
            }
        }
        self.unpacked_bytes += end;
        Ok(())
    }

    fn check_unpacked(&self, more_bytes: u64) -> Result<(), ReadError> {
        if self.unpacked_bytes.saturating_add(more_bytes) <= self.unpacked_max_bytes {
            return Ok(());
        }
        let most = size(self.unpacked_max_bytes);
        Err(past_limit(format!("more than {most} of XML, the limit for a file of its size")))
    }

    fn add_element(&mut self, element: &OpenElement, end: u64) -> Result<(), ReadError> {
        match element.kind {
            Held::Cell => return Ok(()),
            Held::SharedString => {
                self.strings += 1;
                // A string that is joined from runs may be allocated at twice its length.
                self.string_bytes += element.text_bytes * element.runs.clamp(1, 2);
            }
            kind => {
                self.sheets += usize::from(kind == Held::Sheet);
                self.definitions += 1;
                self.definition_bytes += end - element.start;
                if kind == Held::Format {
                    self.longest_format_bytes = self.longest_format_bytes.max(end - element.start);
                }
            }
        }
        let excess = if self.strings > SHARED_STRINGS_MAX {
            format!("{SHARED_STRINGS_MAX} shared strings")
        } else if self.string_bytes > SHARED_STRINGS_MAX_BYTES {
            format!("{} of shared strings", size(SHARED_STRINGS_MAX_BYTES))
        } else if self.sheets > SHEETS_MAX {
            format!("{SHEETS_MAX} sheets")
        } else if self.definitions > DEFINITIONS_MAX {
            format!("{DEFINITIONS_MAX} styles and names")
        } else if self.definition_bytes > DEFINITIONS_MAX_BYTES {
            format!("{} of styles and names", size(DEFINITIONS_MAX_BYTES))
        } else if self.held_bytes() > HELD_MAX_BYTES {
            format!("{} of shared strings and styles together", size(HELD_MAX_BYTES))
        } else {
            return Ok(());
        };
        Err(past_limit(format!("more than {excess}")))
    }

    /// Estimates calamine's memory. Each style has its own copy of a font and of a number format.
    fn held_bytes(&self) -> u64 {
        const BYTES_PER_STRING: u64 = 48;
        const BYTES_PER_DEFINITION: u64 = 768;
        let per_definition = BYTES_PER_DEFINITION + 2 * self.longest_format_bytes;
        (self.string_bytes + self.strings as u64 * BYTES_PER_STRING)
            + (self.definition_bytes + self.definitions as u64 * per_definition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_total_has_its_limit() {
        let empty = || Totals { unpacked_max_bytes: 1 << 20, ..Totals::default() };
        for (mut totals, cause) in [
            (Totals { unpacked_bytes: 1 << 20, ..empty() }, "1 MiB of XML"),
            (Totals { strings: SHARED_STRINGS_MAX, ..empty() }, "8000000 shared strings"),
            (Totals { string_bytes: SHARED_STRINGS_MAX_BYTES, ..empty() }, "384 MiB of shared"),
            (Totals { definitions: DEFINITIONS_MAX, ..empty() }, "250000 styles"),
            (Totals { definition_bytes: DEFINITIONS_MAX_BYTES, ..empty() }, "64 MiB of styles"),
        ] {
            let part = "<a><x:si><t>b</t></x:si><xf/></a>".as_bytes();
            empty().add_part("a.xml", part).unwrap();
            let error = totals.add_part("a.xml", part).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn strings_and_styles_share_one_limit() {
        let add_styles = |string_bytes, font_bytes| {
            let (unpacked_max_bytes, definitions) = (1 << 20, DEFINITIONS_MAX - 2);
            let part = format!("<a><font>{}</font><xf/></a>", "a".repeat(font_bytes));
            Totals { unpacked_max_bytes, definitions, string_bytes, ..Totals::default() }
                .add_part("a.xml", part.as_bytes())
        };
        add_styles(0, 1000).unwrap();
        add_styles(SHARED_STRINGS_MAX_BYTES, 200).unwrap();
        let error = add_styles(SHARED_STRINGS_MAX_BYTES, 1000).unwrap_err().to_string();
        assert!(error.contains("768 MiB of shared strings and styles"), "{error}");
    }
}
