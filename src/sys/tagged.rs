//! Tagged fields: an even tag is followed by a number, and an odd one by a length and bytes.

use super::varint;

/// Tags and record kinds from this one up may be ignored by a program that does not know them.
pub const FIRST_OPTIONAL: u8 = 128;

pub struct FieldWriter<'a>(pub &'a mut Vec<u8>);

impl FieldWriter<'_> {
    pub fn number(&mut self, tag: u8, number: impl Into<Option<u64>>) {
        debug_assert!(tag.is_multiple_of(2));
        if let Some(number) = number.into() {
            self.0.push(tag);
            varint::put(self.0, number);
        }
    }

    pub fn number_unless(&mut self, tag: u8, number: u64, default: u64) {
        self.number(tag, (number != default).then_some(number));
    }

    pub fn bytes(&mut self, tag: u8, bytes: impl AsRef<[u8]>) {
        debug_assert!(!tag.is_multiple_of(2));
        self.0.push(tag);
        varint::put_bytes(self.0, bytes.as_ref());
    }

    /// Writes a field whose value is itself made of fields.
    pub fn nested(&mut self, tag: u8, write: impl FnOnce(&mut FieldWriter<'_>)) {
        let mut inner = Vec::new();
        write(&mut FieldWriter(&mut inner));
        self.bytes(tag, inner);
    }

    pub fn each<B: AsRef<[u8]>>(&mut self, tag: u8, values: impl IntoIterator<Item = B>) {
        values.into_iter().for_each(|value| self.bytes(tag, value));
    }
}

/// A field's value: a number if its tag is even, and bytes if it is odd.
#[derive(Clone, Copy)]
pub struct FieldValue<'a> {
    number: u64,
    bytes: &'a [u8],
}

impl<'a> FieldValue<'a> {
    pub fn number(self) -> u64 {
        self.number
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Reads what [`FieldWriter::nested`] wrote.
    pub fn nested(self) -> FieldReader<'a> {
        FieldReader(self.bytes)
    }

    pub fn text(self) -> &'a str {
        str::from_utf8(self.bytes).unwrap_or("\u{fffd}")
    }
}

/// Reads the fields in some bytes, up to the first that is cut short.
#[derive(Clone)]
pub struct FieldReader<'a>(&'a [u8]);

impl<'a> FieldReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Whether the bytes are nothing but complete fields.
    pub fn is_whole(&self) -> bool {
        let mut rest = self.clone();
        std::iter::from_fn(|| (!rest.0.is_empty()).then(|| rest.next())).all(|it| it.is_some())
    }

    /// Returns the optional fields other than the `known` ones, encoded, for a rewrite to carry over.
    pub fn unknown(&self, known: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        let is_unknown = |tag: &u8| *tag >= FIRST_OPTIONAL && !known.contains(tag);
        for (tag, value) in self.clone().filter(|(tag, _)| is_unknown(tag)) {
            out.push(tag);
            varint::put(&mut out, value.number);
            out.extend_from_slice(value.bytes);
        }
        out
    }

    /// Whether `test` holds for the tag and value of every field.
    #[inline]
    pub fn all_fields(&self, mut test: impl FnMut(u8, FieldValue<'a>) -> bool) -> bool {
        Iterator::all(&mut self.clone(), |(tag, value)| test(tag, value))
    }

    pub fn all(&self, tag: u8) -> impl Iterator<Item = FieldValue<'a>> + use<'a> {
        self.clone().filter(move |field| field.0 == tag).map(|field| field.1)
    }

    pub fn get(&self, tag: u8) -> Option<FieldValue<'a>> {
        self.all(tag).next()
    }

    pub fn number(&self, tag: u8) -> Option<u64> {
        self.get(tag).map(FieldValue::number)
    }

    pub fn text(&self, tag: u8) -> Option<&'a str> {
        self.get(tag).map(FieldValue::text)
    }

    pub fn narrow<T: TryFrom<u64>>(&self, tag: u8) -> Option<T> {
        self.number(tag)?.try_into().ok()
    }

    pub fn array<const N: usize>(&self, tag: u8) -> Option<[u8; N]> {
        self.get(tag)?.bytes.try_into().ok()
    }
}

impl<'a> Iterator for FieldReader<'a> {
    type Item = (u8, FieldValue<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let tag = *self.0.split_off_first()?;
        let number = varint::take(&mut self.0)?;
        let bytes = match tag % 2 {
            0 => &[],
            _ => self.0.split_off(..usize::try_from(number).ok()?)?,
        };
        Some((tag, FieldValue { number, bytes }))
    }
}
