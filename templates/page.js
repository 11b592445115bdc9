"use strict";
// It listens on the document, so that the filter works while a long page is still being read.
const texts = new WeakMap();
const byId = (id) => document.getElementById(id);

function textOf(task) {
  if (!texts.has(task)) texts.set(task, task.textContent.toLowerCase());
  return texts.get(task);
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const onlyBad = byId("only-bad").checked;
  let [shown, all] = [0, 0];
  for (const chunk of document.querySelectorAll(".chunk")) {
    const before = shown;
    for (const task of chunk.children) {
      const fits = (!onlyBad || task.classList.contains("trouble")) && words.every((word) => textOf(task).includes(word));
      task.hidden = !fits;
      shown += fits;
      all += 1;
    }
    chunk.hidden = shown === before;
  }
  byId("shown").value = shown === all ? "" : `${shown} of ${all}`;
}

function reveal(id) {
  const task = byId(id);
  if (!task?.classList.contains("task")) return;
  if (task.hidden) {
    [byId("filter").value, byId("only-bad").checked] = ["", false];
    filter();
  }
  task.open = true;
  task.firstElementChild.focus({ preventScroll: true });
  task.scrollIntoView();
}

document.addEventListener("input", filter);
document.addEventListener("DOMContentLoaded", () => {
  if (byId("filter").value || byId("only-bad").checked) filter();
  reveal(location.hash.slice(1));
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#t'], [data-t]");
  if (link) reveal(link.dataset.t ? `t${link.dataset.t}` : link.hash.slice(1));
});
window.addEventListener("hashchange", () => reveal(location.hash.slice(1)));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter")) {
    event.preventDefault();
    byId("filter")?.focus();
  }
});
