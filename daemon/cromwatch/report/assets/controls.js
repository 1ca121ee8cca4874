// Switches, copy buttons and downloads.
"use strict";

{
  const show = (input) => {
    for (const element of document.querySelectorAll(`main [data-when="${input.name}"]`)) {
      element.hidden = element.dataset.is !== input.value;
    }
  };

  cromwatch.onPage((main) => {
    for (const input of main.querySelectorAll(".switch input")) {
      if (input.value === cromwatch.recall(input.name)) {
        input.checked = true;
        show(input);
      }
    }
  });

  document.addEventListener("change", ({ target }) => {
    if (!target.matches(".switch input")) return;
    cromwatch.remember(target.name, target.value);
    show(target);
  });

  // The chosen window follows the reader from page to page.
  cromwatch.onClick("a[href$='.html']:not([href^='#'])", (link) => {
    const chosen = cromwatch.recall("window");
    if (!chosen) return;
    const plain = link.getAttribute("href");
    link.search = new URLSearchParams({ window: chosen });
    setTimeout(() => link.setAttribute("href", plain));
  });

  const copy = async (code) => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      return true;
    } catch {
      // Browsers offer the clipboard only on https and localhost, and many dashboards are on neither.
      getSelection().selectAllChildren(code);
      const copied = document.execCommand("copy");
      if (copied) getSelection().removeAllRanges();
      return copied;
    }
  };

  cromwatch.onClick("[data-copy]", async (button) => {
    const outcome = (await copy(button.parentElement.querySelector("code"))) ? "Copied" : "Press Ctrl+C";
    const label = button.querySelector("span");
    const announcer = document.querySelector("[data-announcer]");
    label.textContent = announcer.textContent = outcome;
    setTimeout(() => {
      label.textContent = "Copy";
      announcer.textContent = "";
    }, 2000);
  });

  cromwatch.onClick("[data-download]", async (button) => {
    const packed = Uint8Array.from(atob(button.dataset.gzip), (character) => character.charCodeAt(0));
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
    const href = URL.createObjectURL(await new Response(stream).blob());
    Object.assign(document.createElement("a"), { href, download: button.dataset.download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });

  cromwatch.onClick("[data-skip]", () => document.querySelector("main").focus());
}
