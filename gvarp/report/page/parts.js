// What needs no drawing: the flame graphs, and printing.

const byId = id => document.getElementById(id);

// The selected frame and its callers take the whole width, and the frames beside them make way.
function enlarge(flame, button) {
  for (const frame of flame.querySelectorAll('.enlarged')) frame.classList.remove('enlarged');
  for (let frame = button.parentElement; frame; frame = frame.parentElement.closest('.frame')) frame.classList.add('enlarged');
}

// A flame graph is one stop for the Tab key, and the arrows move within it.
function listenToFlame(flame) {
  const reading = flame.querySelector('.reading'), root = flame.querySelector('button');
  const read = ({target}) => {
    if (target.matches('button')) reading.textContent = target.title;
  };
  root.tabIndex = 0;
  flame.addEventListener('pointerover', read);
  flame.addEventListener('focusin', read);
  flame.addEventListener('click', event => {
    read(event);
    if (event.target.matches('button')) enlarge(flame, event.target);
  });
  flame.addEventListener('keydown', event => {
    const frame = event.target.parentElement;
    const next = {
      ArrowUp: frame.parentElement.closest('.frame'),
      ArrowDown: frame.querySelector('.enlarged') ?? frame.querySelector('.frame'),
      ArrowLeft: frame.previousElementSibling,
      ArrowRight: frame.nextElementSibling,
    };
    if (!(event.key in next)) return;
    event.preventDefault();
    if (next[event.key]?.matches('.frame')) next[event.key].firstElementChild.focus();
  });
}

document.querySelectorAll('.flame').forEach(listenToFlame);

// Paper has the evidence of every finding.
addEventListener('beforeprint', () => {
  const closed = document.querySelectorAll('details:not([open])');
  for (const element of closed) element.open = true;
  addEventListener('afterprint', () => closed.forEach(element => element.removeAttribute('open')), {once: true});
});
