// A word diff, by Myers's O(ND) algorithm. Scripts that put no spaces between words go by character.
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}`;
const WORD = new RegExp(String.raw`\s*(?:[^\s\p{P}${UNSPACED}]+|\S\p{M}*)|\s+`, "gu");
const MOST_EDITS = 2000;

// For each side, the places of the words that the other lacks. Null if there are too many to find quickly.
function edits(a, b) {
  const rounds = [];
  const reach = (round, k) => rounds[round]?.[k + round] ?? 0;
  const inserts = (round, k) => k === -round || (k !== round && reach(round - 1, k - 1) < reach(round - 1, k + 1));
  for (let round = 0; round <= MOST_EDITS; round++) {
    rounds.push(new Int32Array(2 * round + 1));
    for (let k = -round; k <= round; k += 2) {
      let x = inserts(round, k) ? reach(round - 1, k + 1) : reach(round - 1, k - 1) + 1;
      while (x < a.length && x - k < b.length && a[x] === b[x - k]) x++;
      rounds[round][k + round] = x;
      if (x < a.length || x - k < b.length) continue;
      const places = [new Set(), new Set()];
      for (; round > 0; round--) {
        const inserted = inserts(round, k);
        k += inserted ? 1 : -1;
        places[Number(inserted)].add(reach(round - 1, k) - (inserted ? k : 0));
      }
      return places;
    }
  }
  return null;
}

// For each side, nodes that hold its text with the differing words marked. Null if the texts share too little.
function wordDiff(one, other) {
  const sides = [one, other].map((text) => text.match(WORD) ?? []);
  const places = edits(...sides.map((words) => words.map((word) => word.trimStart())));
  return places?.map((marked, side) => {
    const nodes = document.createDocumentFragment();
    const words = sides[side];
    for (let from = 0, to = 0; from < words.length; from = to) {
      while (to < words.length && marked.has(to) === marked.has(from)) to++;
      const text = words.slice(from, to).join("");
      const shown = text.trimStart() || text;
      const mark = Object.assign(document.createElement(side ? "ins" : "del"), { textContent: shown });
      nodes.append(...(marked.has(from) ? [text.slice(0, -shown.length), mark] : [text]));
    }
    return nodes;
  });
}
