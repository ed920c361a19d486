import java.io.BufferedInputStream;
import java.io.FileInputStream;
import java.io.OutputStream;
import java.util.zip.ZipInputStream;

/** Reads a ZIP as a stream, which checks each entry's CRC, and prints how many entries it has. */
class ReadZip {
  public static void main(String[] arguments) throws Exception {
    int entries = 0;
    try (var zip = new ZipInputStream(new BufferedInputStream(new FileInputStream(arguments[0]), 1 << 16))) {
      for (; zip.getNextEntry() != null; entries++) {
        zip.transferTo(OutputStream.nullOutputStream());
      }
    }
    System.out.println(entries);
  }
}
