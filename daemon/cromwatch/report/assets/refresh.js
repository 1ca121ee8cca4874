// Reloads the page once the daemon has rewritten it. It asks by loading a script, which also works from file://.
"use strict";

{
  const updated = document.querySelector("[data-written-at]");
  const { writtenAt, stamp, refreshSeconds } = updated.dataset;
  const offline = updated.querySelector("[data-offline]");

  let lastTouched = -Infinity;
  for (const type of ["keydown", "pointerdown", "wheel"]) {
    addEventListener(type, () => (lastTouched = performance.now()), { passive: true });
  }

  // A reload closes an open list and loses a selection or the keyboard's place, so those get longer.
  const isReading = () =>
    document.querySelector("details[open], main :is(a, button, .scroll):focus-visible") || !getSelection().isCollapsed;
  const isLeftAlone = () => performance.now() - lastTouched > (isReading() ? 120_000 : 5000);

  cromwatch.pageWrittenAt = (time) => {
    // A stamp is written after its page, so after a crash it can be the older of the two.
    if (time > Number(writtenAt) && isLeftAlone()) location.reload();
  };

  const ask = () => {
    if (document.hidden) return;
    const script = document.createElement("script");
    script.src = `${stamp}?at=${Date.now()}`;
    script.onload = script.onerror = ({ type }) => {
      offline.hidden = type === "load";
      script.remove();
    };
    document.head.append(script);
  };

  if (Number(refreshSeconds)) {
    setInterval(ask, refreshSeconds * 1000);
    document.addEventListener("visibilitychange", ask);
  }
}
