// Lists that are shown a page at a time.

import { element, fill, hint } from "./dom.js";
import { button } from "./feedback.js";

const SIZE = 25;

export class PagedList {
  offset = 0;
  total = 0;
  #loads = 0;
  #rows = new Map();

  /** `fetchPage` takes an offset and a limit, and gives `data` and `total`. */
  constructor({ list, pager, fetchPage, row, empty = () => "" }) {
    Object.assign(this, { list, pager, fetchPage, row, empty });
    pager.className = "pager";
  }

  async load(offset = this.offset) {
    const load = ++this.#loads;
    const { data, total } = await this.fetchPage({ offset, limit: SIZE });
    if (load !== this.#loads) return; // a newer one is on its way
    if (offset && !data.length) return this.load(lastPage(total));
    Object.assign(this, { offset, total });
    // A row that has not changed keeps its element, and so whatever is unfolded in it.
    const keys = data.map((one, number) => `${one.id || offset + number} ${JSON.stringify(one)}`);
    const isSame = keys.join() === [...this.#rows.keys()].join();
    this.#rows = new Map(keys.map((key, number) => [key, this.#rows.get(key) ?? this.row(data[number])]));
    if (!isSame) fill(this.list, [...this.#rows.values()]);
    this.#showPager(data.length);
  }

  #showPager(shown) {
    const { offset, total } = this;
    const go = (label, to) => {
      const turn = () => this.load(to).then(() => this.list.firstChild?.scrollIntoView({ block: "nearest" }));
      return Object.assign(button(label, turn), { disabled: to === offset });
    };
    const last = lastPage(total);
    fill(
      this.pager,
      hint(total ? `${offset + 1}–${offset + shown} of ${total}` : this.empty()),
      last && [go("First", 0), go("Previous", Math.max(0, offset - SIZE)), go("Next", Math.min(last, offset + SIZE)), go("Last", last)],
    );
  }
}

const lastPage = (total) => Math.max(0, Math.ceil(total / SIZE) - 1) * SIZE;

/** A list whose items are all at hand. */
export function pagedItems(items, row) {
  const [list, pager] = [element("ul.list"), element("div")];
  const fetchPage = ({ offset, limit }) => ({ data: items.slice(offset, offset + limit), total: items.length });
  pager.hidden = items.length <= SIZE;
  new PagedList({ list, pager, fetchPage, row }).load();
  return element("div", list, pager);
}
