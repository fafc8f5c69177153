// Wording that several parts of the page share.

/** By the kinds of flags.py: a word for the list of objects, what has happened, and what to do. */
export const FLAGS = {
  join: [
    "may be swapped",
    "may be another animal from here on",
    "Step back to compare, and swap it here if so.",
  ],
  vanish: [
    "lost or found",
    "vanishes or appears here",
    "If it is in sight, redraw it where it is missing, or join it to its other part.",
  ],
  merge: ["overlaps", "lies on another object", "Redraw whichever is on the wrong animal."],
  jump: ["jumps", "jumps here", "If it lands on another animal, swap or redraw it."],
  size: ["changes size", "changes its size here", "Redraw it if it has gained or lost a part."],
};

export const counted = (number, thing) =>
  `${number.toLocaleString("en")} ${thing}${number === 1 ? "" : "s"}`;

export function clock(seconds) {
  const [whole, part] = seconds.toFixed(2).split(".");
  const two = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  const start = whole >= 3600
    ? `${Math.floor(whole / 3600)}:${two(whole / 60)}`
    : Math.floor(whole / 60);
  return `${start}:${two(whole)}.${part}`;
}

export const roughly = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
