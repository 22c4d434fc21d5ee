//! words ROUNDS: formatting, sorting and allocation.

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    for round in 0..rounds {
        let mut words: Vec<_> = (0..3000).map(|index| format!("{:x}", (index ^ round) * 7919)).collect();
        words.sort();
        std::hint::black_box(words.into_iter().collect::<std::collections::BTreeSet<_>>());
    }
}
