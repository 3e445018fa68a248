//! Sets of nodes, as bits.

#[derive(Clone)]
pub struct Bits(pub Vec<u64>);

impl Bits {
    pub fn empty(nodes: usize) -> Self {
        Self(vec![0; nodes.div_ceil(64)])
    }

    #[inline(always)]
    pub fn contains(&self, node: usize) -> bool {
        self.0[node / 64] >> (node % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn insert(&mut self, node: usize) {
        self.0[node / 64] |= 1 << (node % 64);
    }

    #[inline(always)]
    pub fn remove(&mut self, node: usize) {
        self.0[node / 64] &= !(1 << (node % 64));
    }

    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (place, &word) in self.0.iter().enumerate() {
            nodes_in(place, word).for_each(&mut visit);
        }
    }
}

/// The nodes of the word at `place`, in rising order.
#[inline(always)]
pub fn nodes_in(place: usize, mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let node = (word != 0).then(|| 64 * place + word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        node
    })
}
