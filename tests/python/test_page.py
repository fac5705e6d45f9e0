"""`explain --html`, used in a browser."""

import json

import numpy as np
import pytest
import tensorflow as tf
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'

# Counts the cards that overlap or leave their frames, and the
# edges that go up or pass through a card.
FAULTS_OF_THE_LAYOUT = """() => {
  const { cards, segments } = viewer.layout;
  const meet = (a, b) => a.left < b.left + b.width && b.left < a.left + a.width &&
                         a.top < b.top + b.height && b.top < a.top + a.height;
  const boxesOf = ({ x0, y0, bend, x1, y1 }) => [
    { left: x0, width: 0, top: y0 + 1, height: bend - y0 - 2 },
    { left: Math.min(x0, x1), width: Math.abs(x1 - x0), top: bend + 1, height: y1 - bend - 2 },
  ];
  return [
    ...cards.filter((a) => cards.some((b) => a !== b && meet(a, b))),
    ...cards.filter((a) => !(a.left >= a.parent.left && a.top >= a.parent.top)),
    ...cards.filter((a) => !(a.left + a.width <= a.parent.left + a.parent.width)),
    ...segments.filter((edge) => !(edge.y1 > edge.y0) ||
                                 boxesOf(edge).some((box) => cards.some((b) => meet(box, b)))),
  ].length;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        no_hosts = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=[no_hosts])


@pytest.fixture
def explain(browser, command, tmp_path):
    """Opens a model's page, which must load nothing else and raise nothing."""
    page = browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
    page.set_default_timeout(60_000)
    path = tmp_path / "page.html"
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda message: complaints.append(message.text))

    def explain(model, *flags):
        report = json.loads(command("explain", model, *flags, "--html", path, "--json").stdout)
        page.goto(path.as_uri())
        return page, report

    yield explain
    page.close()
    assert (requests, complaints) == ([path.as_uri()], [])


def card(page, text):
    return page.locator(".card").filter(has=page.get_by_text(text, exact=True))


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Has host ops in a loop, a branch, an assertion and a variable."""
    total = tf.Variable(np.zeros((8, 8), np.float32), name="total")

    def step(i, x):
        text = tf.strings.as_string(tf.matmul(x, x, name="square"))
        return i + 1, tf.tanh(tf.strings.to_number(text), name="squash")

    def function(x):
        y = tf.while_loop(lambda i, x: i < 3, step, [0, x], name="again")[1]
        y = tf.cond(y[0, 0] < 2, lambda: y @ x, lambda: tf.cumsum(y, name="never"))
        with tf.control_dependencies([tf.debugging.assert_less(y[0, 0], 1e9)]):
            return {"y": total.assign_add(y)}

    path, root = tmp_path_factory.mktemp("mixed"), tf.Module()
    root.total = total
    spec = tf.TensorSpec([None, 8], tf.float32, "x")
    concrete = tf.function(function, autograph=False).get_concrete_function(spec)
    tf.saved_model.save(root, str(path), concrete)
    return path


def test_host_ops_show_their_reasons(explain, mixed):
    page, report = explain(mixed)
    assert len(report["host_ops"]) == 2
    page.get_by_role("tab", name="Host ops").click()
    for op in report["host_ops"]:
        page.locator("#listing button", has_text=op["node"]).click()
        expect(page.locator(".card.selected")).to_contain_text(op["reason"])
        expect(page.locator("#details")).to_contain_text(op["reason"])
    assert page.evaluate(FAULTS_OF_THE_LAYOUT) == 0
    page.click("#expand")
    assert page.evaluate(FAULTS_OF_THE_LAYOUT) == 0


def test_a_loop_collapses_and_its_edges_lead_on(explain, mixed):
    page, _ = explain(mixed)
    page.locator(".label.loop").click()
    expect(page.locator(".card.host")).to_have_count(0)
    page.locator(".card.closed", has_text="2 host ops").click()
    card(page, "again/square").click()
    carried = page.locator("#details button", has_text="across trips")
    expect(carried).to_contain_text("squash")
    carried.click()
    expect(page.locator(".card.selected")).to_contain_text("squash")
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()


def test_a_run_adds_times(explain, mixed):
    page, report = explain(mixed, "--shape", "x=8x8", "--profile", "--calls", 3)
    expect(page.locator(".label.loop")).to_contain_text("3 trips")
    slowest = max(report["profile"]["steps"], key=lambda step: step["seconds"])
    page.locator("#listing button.step").first.click()
    expect(page.locator("#details")).to_contain_text(slowest["node"])
    expect(page.locator(".card.selected .cost")).to_contain_text("s")
    find(page, "never")
    expect(page.locator("#details")).to_contain_text("It did not run.")
    page.click("#heat")
    expect(page.locator("#cards")).to_have_class("heat")


def test_layouts_and_collectives(explain, graphs):
    model = graphs.write(
        graphs.placeholder("x", shape=[4, 6]),
        graphs.placeholder("w", shape=[6, 10]),
        graphs.node("product", "MatMul", ["x", "w"], FLOAT),
    )
    page, _ = explain(model, "--mesh", "a=2,b=2", "--layout", "x=a,b", "--layout", "w=b,unsharded")
    expect(page.locator(".card.product")).to_contain_text("[4/a, 10]")
    expect(card(page, "all-reduce")).to_contain_text("over b · 80 B")
    page.get_by_role("tab", name="Collectives").click()
    page.locator("#listing button").click()
    expect(page.locator("#details")).to_contain_text("sharded dimension")


def test_names_stay_text(explain, graphs, tmp_path):
    names = [
        "</script><script>window.hit=1</script>",
        "<img src=x onerror=window.hit=1>",
        "<!--<script>",
        "{{data}} &amp; `${window.hit=1}` '",
        "__proto__",
        "a\u2028b\u202ec\x07",
    ]
    nodes = [graphs.placeholder("<b>x", shape=[2, 2])]
    for source, name in zip(["<b>x", *names], names, strict=False):
        nodes.append(graphs.node(name, "MatMul", [source, source], FLOAT))
    nodes.append(graphs.node(r"not\377text", "Softmax", [names[-1]], FLOAT))
    nodes = [node.replace("\x07", r"\007") for node in nodes]
    model = graphs.write(*nodes).rename(tmp_path / "<img src=x>.pbtxt")
    page, _ = explain(model)
    shown = [*names[:-1], "a\u2028b\\u202ec\\x07", "not\ufffdtext"]
    for name, text in zip([*names, "text"], shown, strict=True):
        find(page, name)
        assert page.locator("#details .name").all_text_contents() == [text]
    expect(page.locator("h1")).to_contain_text("<img src=x>.pbtxt")
    assert page.evaluate("window.hit") is None
    assert page.locator("script").count() == 2
    assert page.locator("img, b").count() == 0


def test_five_thousand_nodes(explain, graphs):
    nodes, values = [graphs.placeholder("x", shape=[2, 2])], ["x"] * 5
    for index in range(5000):
        name = f"layer{index // 40}/node{index}"
        nodes.append(graphs.node(name, "MatMul", [values[-1], values[-2 - index % 4]], FLOAT))
        values.append(name)
    page, report = explain(graphs.write(*nodes))
    assert len(report["kernels"]) == 5000
    cards = page.locator(".card")
    expect(cards.first).to_be_visible()
    assert page.evaluate("viewer.layout.cards.length") < 50

    find(page, "node4321")
    chosen = card(page, "layer108/node4321")
    expect(chosen).to_be_in_viewport()
    assert page.evaluate(FAULTS_OF_THE_LAYOUT) == 0

    page.click("#expand")
    assert page.evaluate("viewer.layout.cards.length") == 5002
    expect(card(page, "layer0/node0")).to_be_in_viewport()
    page.click("#fit")
    expect(cards).to_have_count(0)
    find(page, "node4321")
    expect(chosen).to_be_in_viewport()
    assert cards.count() < 100

    before = chosen.bounding_box()
    page.mouse.move(700, 400)
    page.mouse.down()
    page.mouse.move(660, 300)
    page.mouse.up()
    page.click("#zoom-in")
    page.click("#zoom-out")
    page.evaluate("new Promise(requestAnimationFrame)")
    after = chosen.bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((-40, -100), abs=1)

    page.fill("#search", "node1")
    expect(page.locator("#listing h3")).to_have_text("1,111 steps")
    expect(page.locator("#listing .step")).to_have_count(100)
    page.click("#listing .more")
    expect(page.locator("#listing .step")).to_have_count(200)
