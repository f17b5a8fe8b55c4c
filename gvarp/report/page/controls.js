// What the pointer, the keys and the list of findings do to the maps.

const MIN_DRAG_PX = 6;

function listenToFinding(finding) {
  const {element} = finding, button = element.querySelector('.to-map');
  const figure = finding.map.element.parentElement;
  const toggled = () => {
    if (element.open) {
      for (const other of scene.layout.findings) other.element.open = other === finding;
      scene.selected = finding;
      showRegion(finding);
      // Beside the list, the button is hidden and the map can come into view without taking the evidence away.
      if (!button.offsetParent) figure.scrollIntoView({block: 'nearest'});
      element.firstElementChild.scrollIntoView({block: 'nearest'});
    } else if (scene.selected === finding) {
      scene.selected = null;
      reset();
    }
  };
  element.addEventListener('toggle', toggled);
  button.hidden = false;
  button.addEventListener('click', () => {
    showRegion(finding);
    figure.scrollIntoView({block: 'center'});
    finding.map.element.focus({preventScroll: true});
  });
  if (element.open) toggled();
}

function listenToPointer(map) {
  const {element} = map;
  let press = null;
  // `across` and `down` are fractions of the plot.
  const locate = event => {
    const box = element.getBoundingClientRect(), {left, top, width, height} = scene.frame;
    const px = event.clientX - box.left, py = event.clientY - box.top;
    const across = (px - left) / width, down = (py - top) / height;
    const inside = across >= 0 && across < 1 && down >= 0 && down < 1;
    return {map, px, py, inside, across: clamp(across, 0, 1), down: clamp(down, 0, 1)};
  };
  element.addEventListener('pointerdown', event => {
    if (event.button) return;
    press = {...locate(event), pans: event.shiftKey, time: scene.time.start, band: scene.band.start};
    scene.cursor = press.inside ? locate(event) : null;
    element.setPointerCapture(event.pointerId);
    redraw(false);
  });
  element.addEventListener('pointermove', event => {
    const at = locate(event), {time, band, frame} = scene;
    scene.cursor = at.inside ? at : null;
    if (press?.pans) {
      time.set(press.time - (at.px - press.px) / frame.width * time.length, time.length);
      band.set(press.band - (at.py - press.py) / frame.height * band.length, band.length);
    } else if (press) {
      // A drag along one axis leaves the other as it is.
      const dx = Math.abs(at.px - press.px), dy = Math.abs(at.py - press.py);
      const wide = dx >= Math.max(MIN_DRAG_PX, dy / 12), tall = dy >= Math.max(MIN_DRAG_PX, dx / 24);
      const range = (used, key) => used ? [Math.min(at[key], press[key]), Math.max(at[key], press[key])] : [0, 1];
      scene.dragged = wide || tall ? [...range(wide, 'across'), ...range(tall, 'down')] : null;
    }
    redraw(Boolean(press?.pans));
  });
  element.addEventListener('pointerup', () => {
    if (scene.dragged) {
      [scene.time, scene.band].forEach((span, axis) => {
        const [from, to] = scene.dragged.slice(2 * axis).map(fraction => span.first + fraction * span.count);
        if (to > from) span.set(Math.floor(from), Math.ceil(to) - Math.floor(from));
      });
      redraw();
    }
    press = scene.dragged = null;
  });
  for (const name of ['pointercancel', 'pointerleave', 'blur']) {
    element.addEventListener(name, event => {
      if (name === 'pointercancel') press = scene.dragged = null;
      const lifted = name === 'pointerleave' && event.pointerType === 'touch';
      if (scene.cursor?.map === map && !lifted) scene.cursor = null;
      redraw(false);
    });
  }
  element.addEventListener('dblclick', reset);
  element.addEventListener('wheel', event => {
    // The bare wheel scrolls the page. A touchpad's pinch arrives as the wheel with Ctrl.
    const at = locate(event), ofTime = event.ctrlKey || event.metaKey;
    // With Shift, some systems report the wheel as a sideways one.
    const delta = (event.deltaY || (event.shiftKey ? event.deltaX : 0)) * (event.deltaMode ? 30 : 1);
    if (!at.inside || !delta || !(ofTime || event.shiftKey)) return;
    event.preventDefault();
    const factor = Math.exp(clamp(delta, -300, 300) / 300);
    zoomAt(at, ofTime ? factor : 1, event.shiftKey ? factor : 1);
  }, {passive: false});
}

function listenToKeys(map) {
  const arrows = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};
  const zooms = {'+': [0.5, 1], '=': [0.5, 1], '-': [2, 1], PageUp: [1, 0.5], PageDown: [1, 2]};
  map.element.addEventListener('keydown', event => {
    const {key} = event, {time, band, frame} = scene;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const cursor = {across: 0.5, down: 0.5, ...scene.cursor, map};
    if (key === '0' || key === 'Escape') {
      scene.cursor = null;
      reset();
    } else if (key in zooms) {
      zoomAt(cursor, ...zooms[key]);
    } else if (key in arrows) {
      let panned = false;
      [[time, 'across'], [band, 'down']].forEach(([span, name], axis) => {
        const step = arrows[key][axis], parts = frame[name];
        const part = partAt(cursor[name], parts) + (event.shiftKey ? 0 : step);
        cursor[name] = (clamp(part, 0, parts - 1) + 0.5) / parts;
        if (step && (event.shiftKey || part < 0 || part >= parts)) {
          span.set(span.start + step * Math.ceil(span.count / (event.shiftKey ? 4 : parts)), span.length);
          panned = true;
        }
      });
      scene.cursor = cursor;
      redraw(panned);
    } else {
      return;
    }
    event.preventDefault();
  });
}
