// No image is left out, and no label shifts, without a word.
#include "io/bytes.hpp"
#include "support/warnings.hpp"
#include "tilegrad/io/dataset.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

using Names = std::vector<std::string>;
using Labels = std::vector<std::int64_t>;

void add_files(const fs::path& root, const Names& names, const std::string& like = "grey.jpg") {
    for (const std::string& name : names) write_bytes(root / name, read_bytes(fixture(like)));
}

Labels labels_of(const ImageFolder& images) {
    Labels labels;
    for (std::int64_t i = 0; i < images.size(); ++i) labels.push_back(images.get(i).target.item<std::int64_t>());
    return labels;
}

}  // namespace

TEST_CASE("a class folder without images is named in a warning") {
    const TemporaryFolder folder;
    add_files(folder.path(), {"cat/a.jpg", "fox/a.jpg"});
    fs::create_directory(folder / ".cache");
    CHECK(labels_of(ImageFolder(folder.path())) == Labels{0, 1});

    SECTION("an empty one") { fs::create_directory(folder / "dog"); }
    SECTION("one with other files") { write_bytes(folder / "dog/young/Thumbs.db", "text"); }
    SECTION("a broken link") { fs::create_directory_symlink("unmounted", folder / "dog"); }
    Labels labels;
    CHECK_WARNS(labels = labels_of(ImageFolder(folder.path())), folder.path().string(), "'dog'", ".classes");
    CHECK(labels == Labels{0, 1});
    CHECK(labels_of(ImageFolder(folder.path(), {.classes = {"cat", "dog", "fox"}})) == Labels{0, 2});
}

TEST_CASE("a split takes its classes from another") {
    const TemporaryFolder folder;
    add_files(folder.path(), {"train/cat/a.jpg", "train/dog/a.jpg", "train/fox/a.jpg", "test/fox/a.jpg"});
    const ImageFolder train(folder / "train");
    const ImageFolder test(folder / "test", {.classes = train.classes()});
    CHECK(test.classes() == Names{"cat", "dog", "fox"});
    CHECK(labels_of(test) == Labels{2});
    CHECK(labels_of(ImageFolder(folder / "train", {.classes = {"fox", "cat", "dog"}})) == Labels{1, 2, 0});
    CHECK_FAILS(ImageFolder(folder / "train", {.classes = {"cat", "fox"}}), "train", "'dog'", "not among");
    CHECK_FAILS(ImageFolder(folder / "test", {.classes = {"fox", "cat", "fox"}}), "'fox' twice");
}

TEST_CASE("a folder reads as a desktop leaves it, under names with spaces and in any encoding") {
    const TemporaryFolder folder;
    const fs::path root = folder / "Meine Fotos, März";
    add_files(root, {"Eisbär/Bild 1 (Kopie).JPG", "caf\xE9/a.jpg", "猫/一.jpeg"});
    for (const char* name : {".DS_Store", "Eisbär/._Bild 1 (Kopie).JPG", "Eisbär/Thumbs.db", "猫/desktop.ini"})
        write_bytes(root / name, "\xFF\xFE");
    for (const fs::path& spelling : {root, root / "", root / "."}) {
        const ImageFolder images(spelling);
        CHECK(images.classes() == Names{"Eisbär", "caf\xE9", "猫"});
        CHECK(labels_of(images) == Labels{0, 1, 2});
    }
}

TEST_CASE("JPEG files are read under each of their endings") {
    const TemporaryFolder folder;
    add_files(folder.path(), {"cat/a.JFIF", "dog/a.jpe", "fox/a.jpeg"});
    CHECK(labels_of(ImageFolder(folder.path())) == Labels{0, 1, 2});
}

TEST_CASE("images that are left out are counted by format") {
    const TemporaryFolder folder;
    add_files(folder.path(), {"cat/a.jpg"});
    write_bytes(folder / "cat/a.txt", "a caption");
    write_bytes(folder / "cat/LICENSE", "free");
    CHECK(ImageFolder(folder.path()).size() == 1);

    add_files(folder.path(), {"cat/b.bmp", "cat/c.BMP"}, "black.bmp");
    add_files(folder.path(), {"cat/d.webp", "cat/e.jpg_large"}, "black.webp");
    add_files(folder.path(), {"cat/f.tif", "cat/g.heic"}, "black.tif");
    add_files(folder.path(), {"cat/0001"});
    CHECK_WARNS(ImageFolder(folder.path()), folder.path().string(), "2 .bmp", "1 .heic", "1 .tif", "1 .webp",
                "content of a WebP image", "content of a JPEG image", "Convert");
    CHECK_WARNS(list_images(folder / "cat"), "2 .bmp");

    add_files(folder.path(), {"ant/a.gif"}, "black.gif");
    Warnings warnings;
    CHECK(ImageFolder(folder.path()).classes() == Names{"cat"});
    REQUIRE(warnings.messages.size() == 2);
    CHECK(warnings.messages[1].find("'ant'") != std::string::npos);
}
