// Makes elements. Text is only ever set as text, so a name cannot become markup.

export const $ = (selector) => document.querySelector(selector);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag)
  );
  use.setAttribute("href", `/page/icons.svg#${name}`);
  svg.append(use);
  return svg;
}

export function swatch(colour) {
  const element = make("i");
  element.style.background = colour;
  return element;
}

/** Clears a canvas, and gives its context: as sharp as the screen, and in the page's pixels. */
export function penOf(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.round(side * devicePixelRatio)
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  return pen;
}

export const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export const pause = (ms) => new Promise((done) => setTimeout(done, ms));

let fading;

export function toast(text, bad = false) {
  Object.assign($("#toast"), { textContent: text, className: bad ? "bad" : "", hidden: false });
  clearTimeout(fading);
  fading = setTimeout(
    () => $("#toast").hidden = true,
    bad ? 9000 : Math.max(3500, 70 * text.length),
  );
}
