#include "scenarios/language/node.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <ranksim/scenario.hpp>
#include <sstream>

#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

using detail::quote;

constexpr std::size_t depth_max = 64;
/// Counted with every alias expanded, since that is what reading the steps costs.
constexpr std::size_t nodes_max = 4'000'000;

/// Builds Nodes from yaml-cpp's events. Its own tree would let through duplicate keys, cycles and a
/// second document, and does not merge.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const char* file) : file_(file) {}

  Node::Pointer root() const { return root_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (root_) refuse(site_of(mark), "expected one scenario in a file, but more follows it here");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // yaml-cpp marks an absent value with the next token, which may be lines further on.
    const bool has_key = !open_.empty() && open_.back().key;
    add_leaf({.site = has_key ? open_.back().key->site : site_of(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    require_no_tag(mark, tag);
    add_leaf({.kind = Node::Kind::scalar, .site = site_of(mark), .text = text}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) refuse(site_of(mark), "an alias cannot be inside its own anchor");
    add(target->second, YAML::NullAnchor, site_of(mark));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Node::Kind::list, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Node::Kind::map, mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  struct Subtree {
    Node::Pointer node;
    std::size_t size = 1;
    std::size_t depth = 1;
  };

  struct Open {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::size_t size = 1;
    std::size_t depth = 1;
    Node::Pointer key{};  // Of the map entry whose value comes next.
    std::map<std::string, int> key_lines{};
    std::vector<Node::Pointer> merged{};
  };

  Site site_of(const YAML::Mark& mark) const { return {file_, mark.line + 1}; }

  void require_no_tag(const YAML::Mark& mark, const std::string& tag) const {
    // "?" and "!" are what plain and quoted nodes get.
    if (tag.size() > 1) refuse(site_of(mark), "scenarios have no tags, got {}", quote(tag));
  }

  void open(Node::Kind kind, const YAML::Mark& mark, const std::string& tag,
            YAML::anchor_t anchor) {
    require_no_tag(mark, tag);
    require_depth(1, site_of(mark));
    open_.push_back({.node = {.kind = kind, .site = site_of(mark)}, .anchor = anchor});
  }

  void close() {
    Open closed = std::move(open_.back());
    open_.pop_back();
    for (const Node::Pointer& source : closed.merged) {
      if (!source->is(Node::Kind::map)) {
        refuse(source->site, "'<<': expected a map to merge, got {}", source->describe());
      }
      for (const Node::Entry& entry : source->entries) {
        if (closed.key_lines.emplace(entry.key->text, 0).second)
          closed.node.entries.push_back(entry);
      }
    }
    const Site site = closed.node.site;
    add({std::make_shared<Node>(std::move(closed.node)), closed.size, closed.depth}, closed.anchor,
        site);
  }

  void require_depth(std::size_t below, Site site) const {
    if (open_.size() + below > depth_max)
      refuse(site, "nested deeper than the limit of {}", depth_max);
  }

  void add_leaf(Node node, YAML::anchor_t anchor) {
    const Site site = node.site;
    add({std::make_shared<Node>(std::move(node))}, anchor, site);
  }

  void add(const Subtree& child, YAML::anchor_t anchor, Site site) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = child;
    if (open_.empty()) {
      root_ = child.node;
      return;
    }
    require_depth(child.depth, site);
    Open& parent = open_.back();
    parent.depth = std::max(parent.depth, child.depth + 1);
    parent.size += child.size;
    if (parent.size > nodes_max) {
      refuse(site, "more than the limit of {} values, with aliases expanded", nodes_max);
    }
    if (parent.node.is(Node::Kind::list)) {
      parent.node.items.push_back(child.node);
    } else if (parent.key) {
      add_entry(parent, {std::exchange(parent.key, nullptr), child.node});
    } else if (child.node->is(Node::Kind::scalar)) {
      parent.key = child.node;
    } else {
      refuse(site, "expected a key, got {}", child.node->describe());
    }
  }

  static void add_entry(Open& map, Node::Entry entry) {
    const Node& key = *entry.key;
    if (const auto [first, is_new] = map.key_lines.emplace(key.text, key.site.line); !is_new) {
      refuse(key.site, "the key {} is there twice; the first is on line {}", quote(key.text),
             first->second);
    }
    if (key.text != "<<") {
      map.node.entries.push_back(std::move(entry));
    } else {
      map.merged =
          entry.value->is(Node::Kind::list) ? entry.value->items : std::vector{entry.value};
    }
  }

  const char* file_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Subtree> anchors_;
  Node::Pointer root_;
};

/// What an editor does not show, if that may be what is wrong with a line.
std::string_view invisible_cause(std::string_view text, int line_index) {
  for (; line_index > 0 && text.find('\n') != std::string_view::npos; --line_index)
    text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  if (line.find('\t') != std::string_view::npos)
    return "; the line has a tab, and YAML indents with spaces";
  if (line.find("\u00a0") != std::string_view::npos) return "; the line has a no-break space";
  return line.find('\r') < line.size() - 1 ? "; its lines end in CR alone" : "";
}

}  // namespace

const Node::Entry* Node::find(std::string_view key) const {
  for (const Entry& entry : entries) {
    if (entry.key->text == key) return &entry;
  }
  return nullptr;
}

std::string Node::describe() const {
  if (is(Kind::scalar)) return quote(text);
  if (is(Kind::null)) return "nothing";
  return is(Kind::list) ? "a list" : "a map";
}

Node::Pointer parse_document(std::string_view text, const char* file) {
  std::istringstream input{std::string(text)};
  TreeBuilder builder(file);
  try {
    YAML::Parser parser(input);
    if (!parser.HandleNextDocument(builder))
      refuse({file, 1}, "the file is empty; a scenario needs 'ranks'");
    parser.HandleNextDocument(builder);
  } catch (const YAML::Exception& error) {
    refuse({file, error.mark.line + 1}, "this is not valid YAML: {}{}", error.msg,
           invisible_cause(text, error.mark.line));
  }
  return builder.root();
}

void refuse_formatted(Site site, fmt::string_view format, fmt::format_args arguments) {
  // The site is left out, because the name that it points to goes with the scenario.
  throw ScenarioError(
      fmt::format("{}:{}: {}", site.file, site.line, fmt::vformat(format, arguments)));
}

}  // namespace ranksim::scenarios
