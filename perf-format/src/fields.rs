//! Numbers and text in the byte order of the machine that wrote them.

/// The order of the bytes in a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Order {
    #[default]
    Little,
    Big,
}

impl Order {
    /// This machine's.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    #[inline]
    fn u64(self, bytes: [u8; 8]) -> u64 {
        if self == Self::Big { u64::from_be_bytes(bytes) } else { u64::from_le_bytes(bytes) }
    }

    /// A C bit field of `word`, after so many bits of others. Big-endian ones start at the top.
    #[inline]
    pub(crate) fn bit_field(self, word: u64, after: u32, width: u32) -> u64 {
        let shift = if self == Self::Big { 64 - after - width } else { after };
        word >> shift & ((1 << width) - 1)
    }
}

/// Fields, which are taken from the front. One that is missing gives `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields<'a> {
    /// What has not been taken yet.
    pub rest: &'a [u8],
    /// The order of its numbers.
    pub order: Order,
}

#[allow(missing_docs, reason = "the names say it all")]
impl<'a> Fields<'a> {
    #[inline]
    pub fn part(&mut self, length: u64) -> Option<Self> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length.try_into().ok()?)?;
        Some(Self { rest: taken, ..*self })
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let taken;
        (taken, self.rest) = self.rest.split_first_chunk()?;
        Some(*taken)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        let is_big = self.order == Order::Big;
        self.array().map(if is_big { u16::from_be_bytes } else { u16::from_le_bytes })
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        let is_big = self.order == Order::Big;
        self.array().map(if is_big { u32::from_be_bytes } else { u32::from_le_bytes })
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(|bytes| self.order.u64(bytes))
    }

    #[inline]
    pub fn pid(&mut self) -> Option<i32> {
        self.u32().map(u32::cast_signed)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Option<Words<'a>> {
        self.part(count.checked_mul(8)?).map(Self::into_words)
    }

    #[inline]
    pub fn into_words(self) -> Words<'a> {
        Words { words: self.rest.as_chunks().0, order: self.order }
    }

    /// The bytes up to the first NUL.
    pub fn text(&self) -> &'a [u8] {
        self.rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Text behind its length.
    pub fn counted_text(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(String::from_utf8_lossy(self.part(length.into())?.text()).into())
    }

    /// A field that is there only if `is_present`.
    #[inline]
    pub(crate) fn optional<T>(
        &mut self,
        is_present: bool,
        take: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<Option<T>> {
        if is_present { take(self).map(Some) } else { Some(None) }
    }
}

/// A run of 64-bit numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    pub(crate) order: Order,
}

#[allow(missing_docs, reason = "the names say it all")]
impl<'a> Words<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|&word| self.order.u64(word))
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u64> + Clone + use<'a> {
        let order = self.order;
        self.words.iter().map(move |&word| order.u64(word))
    }
}
