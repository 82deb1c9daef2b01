//! Ordered collections that a checkpoint can hold. A clone shares their nodes until they change.

use std::io::{self, Read, Write};
use std::ops::{Deref, DerefMut};

use borsh::{BorshDeserialize, BorshSerialize};
use imbl::OrdSet;

#[derive(Clone, PartialEq)]
pub struct TreeSet<T: Ord>(OrdSet<T>);

impl<T: Ord> Default for TreeSet<T> {
    fn default() -> Self {
        Self(OrdSet::new())
    }
}

impl<T: Ord> Deref for TreeSet<T> {
    type Target = OrdSet<T>;

    fn deref(&self) -> &OrdSet<T> {
        &self.0
    }
}

impl<T: Ord> DerefMut for TreeSet<T> {
    fn deref_mut(&mut self) -> &mut OrdSet<T> {
        &mut self.0
    }
}

impl<T: Ord + BorshSerialize> BorshSerialize for TreeSet<T> {
    fn serialize<W: Write>(&self, out: &mut W) -> io::Result<()> {
        write_all(self.len(), self.iter(), out)
    }
}

impl<T: Ord + Clone + BorshDeserialize> BorshDeserialize for TreeSet<T> {
    fn deserialize_reader<R: Read>(input: &mut R) -> io::Result<Self> {
        read_all::<T, _>(input).map(Self)
    }
}

/// Writes a collection's length and its items.
pub fn write_all(
    length: usize,
    mut items: impl Iterator<Item: BorshSerialize>,
    out: &mut impl Write,
) -> io::Result<()> {
    length.serialize(out)?;
    items.try_for_each(|item| item.serialize(out))
}

/// Reads what [`write_all`] wrote.
pub fn read_all<T: BorshDeserialize, C: FromIterator<T>>(input: &mut impl Read) -> io::Result<C> {
    (0..usize::deserialize_reader(input)?).map(|_| T::deserialize_reader(input)).collect()
}
