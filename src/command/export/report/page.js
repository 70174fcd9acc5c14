// The page reads without this. It adds searching, sorting and the treemap.
"use strict";

// Text goes in through append(), which never reads it as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function addSearch(before, items) {
  const input = make("input", {type: "search", placeholder: `Search these ${items.length}`, ariaLabel: "Search"});
  input.oninput = () => {
    const wanted = input.value.trim().toLowerCase();
    for (const item of items) item.hidden = !item.textContent.toLowerCase().includes(wanted);
  };
  if (items.length > 5) before.before(input);
}

for (const list of document.querySelectorAll(".stacks")) addSearch(list, [...list.children]);
for (const table of document.querySelectorAll(".scroll > table")) {
  const [headings, rows] = [[...table.tHead.rows[0].cells], [...table.tBodies[0].rows]];
  addSearch(table.parentNode, rows);
  headings.forEach((heading, column) => heading.replaceChildren(make("button", {onclick() {
    const isNumber = "number" in rows[0].cells[column].dataset;
    const key = row => isNumber ? Number(row.cells[column].dataset.number) : row.cells[column].textContent;
    const sign = (heading.ariaSort ? heading.ariaSort == "ascending" : isNumber) ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
    for (const row of rows) table.tBodies[0].append(row);
  }}, heading.textContent)));
}

const tree = document.querySelector(".tree > [data-bytes]");
if (tree) {
  const read = element => ({
    label: (element.querySelector("summary") ?? element).textContent,
    bytes: Number(element.dataset.bytes),
    children: [...element.querySelectorAll(":scope > [data-bytes]")].map(read),
  });
  const total = nodes => nodes.reduce((sum, node) => sum + node.bytes, 0);
  const parts = node => [...node.children, {label: "", bytes: node.bytes - total(node.children), children: []}]
    .filter(part => part.bytes > 0).sort((a, b) => b.bytes - a.bytes);

  // Halves of about equal weight, across the longer side. Flexbox gives each its share.
  function divide(nodes, width, height, box) {
    if (nodes.length == 1) return box(nodes[0], width, height);
    let [cut, share] = [0, 0];
    do share += nodes[cut++].bytes / total(nodes); while (share < .4 && cut < nodes.length - 1);
    const isWide = width > height;
    const halves = [[nodes.slice(0, cut), share], [nodes.slice(cut), 1 - share]].map(([some, part]) => {
      const half = divide(some, isWide ? width * part : width, isWide ? height : height * part, box);
      half.style.flexGrow = 1000 * part;
      return half;
    });
    return make("span", {style: `flex-grow:1;flex-direction:${isWide ? "row" : "column"}`}, ...halves);
  }
  function box(tag, node, width, height) {
    const element = make(tag, {className: "box", title: node.label || "itself, and smaller objects", style: "flex-grow:1"}, make("b", {}, node.label));
    if (node.children.length && width > 90 && height > 70) {
      element.append(divide(parts(node), width, height - 20, (...inner) => box("span", ...inner)));
    }
    return element;
  }

  const [trail, map] = [make("div", {className: "trail"}), make("div", {className: "treemap"})];
  tree.parentNode.before(trail, map);
  function show(path, takesFocus) {
    trail.replaceChildren(...path.map((node, depth) => make("button", {onclick: () => show(path.slice(0, depth + 1), true)}, node.label)));
    let hue = 160;
    map.replaceChildren(divide(parts(path.at(-1)), map.clientWidth, map.clientHeight, (node, width, height) => {
      const element = box(node.children.length ? "button" : "span", node, width, height);
      element.style.background = node.label ? `hsl(${hue += 47} 55% 72%)` : "#ddd";
      if (node.children.length) element.onclick = () => show([...path, node], true);
      return element;
    }));
    map.onkeydown = trail.onkeydown = event => event.key == "Escape" && path.length > 1 && show(path.slice(0, -1), true);
    if (takesFocus) (map.querySelector("button") ?? trail.lastChild).focus();
  }
  show([read(tree)], false);
  tree.open = false;
}
