// From a WAV file to its spectrogram, and to that one's mel-frequency cepstral coefficients.

#include "runtime/host/Host.h"
#include "runtime/host/Numbers.h"
#include "runtime/host/Rows.h"
#include "runtime/host/extras/Bytes.h"
#include "runtime/host/extras/Fourier.h"

#include <bit>
#include <cctype>
#include <numbers>

namespace headrace::host {
namespace {

using Results = std::vector<Tensor>;
using std::numbers::pi;

/// The contents of the first chunk with that tag.
std::string_view chunkOf(std::string_view file, std::string_view tag) {
  constexpr size_t fileHeader = 12, chunkHeader = 8;
  if (file.size() < fileHeader || !file.starts_with("RIFF") || file.substr(8, 4) != "WAVE")
    fail(Fault::Run, "the contents are not a WAV file");
  for (size_t at = fileHeader; at < file.size();) {
    size_t size = fieldAt<uint32_t>(file, at + 4, "WAV");
    if (size > file.size() - at - chunkHeader)
      fail(Fault::Run, "the WAV file is cut short");
    if (file.substr(at, 4) == tag)
      return file.substr(at + chunkHeader, size);
    at += chunkHeader + size;
    // A byte should pad an odd size, but some programs go straight on with the next tag.
    if (size % 2 == 1 && at < file.size() && std::isalnum(static_cast<uint8_t>(file[at])) == 0)
      ++at;
  }
  fail(Fault::Run, "the WAV file has no '{}' chunk", tag);
}

/// Missing samples are silence, and missing channels repeat the last.
Kernel decodeWav(const Attributes &attributes) {
  return [wantedSamples = attributes.integer("desired_samples"),
          wantedChannels = attributes.integer("desired_channels")](const Call &call) -> Results {
    std::string_view file = scalarOf<std::string>(call[0]);
    std::string_view format = chunkOf(file, "fmt "), data = chunkOf(file, "data");
    int64_t channels = fieldAt<uint16_t>(format, 2, "WAV");
    if (fieldAt<uint16_t>(format, 0, "WAV") != 1 || fieldAt<uint16_t>(format, 14, "WAV") != 16 ||
        channels == 0)
      fail(Fault::Run, "the WAV file does not hold 16-bit PCM");
    int64_t samples = std::ssize(data) / (2 * channels);
    int64_t width = wantedChannels == -1 ? channels : wantedChannels;
    Tensor audio =
        Tensor::zeros(DType::Float32, {wantedSamples == -1 ? samples : wantedSamples, width});
    auto *next = static_cast<float *>(audio.data);
    for (int64_t sample = 0; sample < std::min(samples, audio.shape[0]); ++sample) {
      for (int64_t channel = 0; channel < width; ++channel) {
        int64_t offset = 2 * (sample * channels + std::min(channel, channels - 1));
        *next++ = static_cast<float>(fieldAt<int16_t>(data, offset, "WAV")) * 0x1p-15F;
      }
    }
    return {audio, narrowed<int64_t>({fieldAt<int32_t>(format, 4, "WAV")}, DType::Int32, {})};
  };
}

/// Each frame is under a periodic Hann window, and padded to a power of two.
Kernel spectrogram(const Attributes &attributes) {
  return [size = attributes.integer("window_size"), stride = attributes.integer("stride"),
          squares = attributes.flag("magnitude_squared")](const Call &call) -> Results {
    int64_t samples = call[0].shape[0], channels = call[0].shape[1];
    int64_t frames = samples < size ? 0 : (samples - size) / stride + 1;
    auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
    Tensor result = Tensor::allocate(DType::Float32, {channels, frames, length / 2 + 1});
    if (result.size() == 0)
      return {result};
    std::vector<double> audio = widened<double>(call[0]), window(size);
    for (int64_t i = 0; i < size; ++i)
      window[i] = 0.5 - 0.5 * std::cos(2 * pi * static_cast<double>(i) / static_cast<double>(size));
    // A few frames at a time stay in the cache.
    constexpr int64_t framesAtOnce = 16;
    auto *next = static_cast<float *>(result.data);
    for (int64_t first = 0; first < channels * frames; first += framesAtOnce) {
      Tensor block = Tensor::zeros(DType::Float64,
                                   {std::min(framesAtOnce, channels * frames - first), length});
      for (int64_t row = 0; row < block.shape[0]; ++row) {
        int64_t index = first + row;
        const double *start = &audio[index % frames * stride * channels + index / frames];
        double *frame = static_cast<double *>(block.data) + row * length;
        for (int64_t i = 0; i < size; ++i)
          frame[i] = window[i] * start[i * channels];
      }
      Tensor spectra = fourierTransform(block, 1, length, FourierKind::FromReal);
      for (Complex bin : spectra.elements<Complex>()) {
        double power = bin.real() * bin.real() + bin.imag() * bin.imag();
        *next++ = static_cast<float>(squares ? power : std::sqrt(power));
      }
    }
    return {result};
  };
}

class Cepstrum {
public:
  explicit Cepstrum(const Attributes &attributes)
      : lowest(attributes.real("lower_frequency_limit")),
        highest(attributes.real("upper_frequency_limit")),
        bands(attributes.integer("filterbank_channel_count")),
        coefficients(attributes.integer("dct_coefficient_count")) {
    constexpr int64_t mostBands = 1 << 12;
    if (!(lowest >= 0 && lowest < highest) || coefficients < 1 || coefficients > bands ||
        bands > mostBands)
      fail(Fault::Model, "cannot take {} coefficients of {} bands from {} Hz to {} Hz",
           coefficients, bands, lowest, highest);
    auto count = static_cast<double>(bands);
    for (int64_t order = 0; order < coefficients; ++order)
      for (int64_t band = 0; band < bands; ++band)
        cosines.push_back(std::sqrt(2 / count) *
                          std::cos(pi * static_cast<double>(order * (2 * band + 1)) / (2 * count)));
  }

  Results operator()(const Call &call) const {
    constexpr double leastEnergy = 1e-12;
    const Shape &shape = call[0].shape;
    std::vector<Share> shares = sharesOf(shape[2], numberIn<double>(call[1]));
    std::vector<double> powers(shape[2]), values;
    for (int64_t frame = 0; frame < shape[0] * shape[1]; ++frame) {
      widen<double>(call[0], frame * shape[2], powers);
      // The first and the last are the ends of the range, where no band peaks.
      std::vector<double> energies(bands + 2);
      for (const Share &share : shares) {
        double magnitude = std::sqrt(powers[share.bin]);
        energies[share.below] += magnitude * (1 - share.ofAbove);
        energies[share.below + 1] += magnitude * share.ofAbove;
      }
      for (double &energy : energies)
        energy = std::log(std::max(energy, leastEnergy));
      for (auto row = cosines.begin(); row != cosines.end(); row += bands)
        values.push_back(std::inner_product(row, row + bands, energies.begin() + 1, 0.0));
    }
    return {narrowed(values, DType::Float32, {shape[0], shape[1], coefficients})};
  }

private:
  /// Bands are triangles, evenly spaced in mels, so a bin is shared by the two peaks around it.
  struct Share {
    int64_t bin, below;
    double ofAbove;
  };

  static double melOf(double hertz) { return 1127 * std::log1p(hertz / 700); }

  std::vector<Share> sharesOf(int64_t bins, double rate) const {
    double binWidth = rate / 2 / static_cast<double>(bins - 1);
    if (!(rate > 0) || highest / binWidth >= static_cast<double>(bins))
      fail(Fault::Run, "a sample rate of {} cannot have frequencies up to {} Hz", rate, highest);
    double spacing = (melOf(highest) - melOf(lowest)) / static_cast<double>(bands + 1);
    std::vector<Share> shares;
    for (auto bin = static_cast<int64_t>(1.5 + lowest / binWidth);
         bin <= static_cast<int64_t>(highest / binWidth); ++bin) {
      double place = (melOf(static_cast<double>(bin) * binWidth) - melOf(lowest)) / spacing;
      int64_t below = std::clamp<int64_t>(static_cast<int64_t>(place), 0, bands);
      shares.push_back({bin, below, place - static_cast<double>(below)});
    }
    return shares;
  }

  double lowest, highest;
  int64_t bands, coefficients;
  std::vector<double> cosines;
};

/// 16-bit samples, from [frames, channels] between -1 and 1.
Results encodeWav(const Call &call) {
  constexpr int64_t headerBytes = 44, sampleBytes = 2, fullScale = 1 << 15;
  int64_t channels = call[0].shape[1], rate = scalarOf<int32_t>(call[1]);
  int64_t dataBytes = call[0].size() * sampleBytes;
  if (rate <= 0 || channels < 1 || channels > UINT16_MAX || dataBytes > UINT32_MAX - headerBytes)
    fail(Fault::Run, "a WAV file cannot hold the shape {} at the rate {}", describe(call[0].shape),
         rate);
  Tensor result = Tensor::allocate(DType::String, {});
  std::string &file = result.elements<std::string>()[0];
  auto append = [&](int64_t number, size_t bytes) {
    file.append(reinterpret_cast<const char *>(&number), bytes);
  };
  file = "RIFF";
  append(dataBytes + headerBytes - 8, 4);
  file += "WAVEfmt ";
  append(16, 4); // The length of this chunk.
  append(1, 2);  // Plain integers.
  append(channels, 2);
  append(rate, 4);
  append(rate * channels * sampleBytes, 4);
  append(channels * sampleBytes, 2);
  append(8 * sampleBytes, 2);
  file += "data";
  append(dataBytes, 4);
  for (float sample : call[0].elements<float>()) {
    float scaled = std::clamp<float>(std::round(sample * fullScale), -fullScale, fullScale - 1);
    append(std::isnan(sample) ? 0 : static_cast<int64_t>(scaled), sampleBytes);
  }
  return {result};
}

KernelDefs audioKernels() {
  return {
      {"DecodeWav", decodeWav},
      {"EncodeWav", [](const Attributes &) { return encodeWav; }},
      {"AudioSpectrogram", spectrogram},
      {"Mfcc", [](const Attributes &attributes) { return Cepstrum(attributes); }},
  };
}

const KernelFamily audioFamily(audioKernels);

} // namespace
} // namespace headrace::host
